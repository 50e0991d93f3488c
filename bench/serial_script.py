"""The script that everyone starts with: `python serial_script.py SRC OUT.npy SIZE`."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

source, out, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
paths = sorted(Path(source).glob("*/*"))
rows = [np.asarray(Image.open(path).convert("RGB").resize((size, size), Image.LANCZOS)) for path in paths]
np.save(out, np.stack(rows))
