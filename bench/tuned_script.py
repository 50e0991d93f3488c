"""The best short script: `python tuned_script.py SRC OUT.npy SIZE [WORKERS]`, run with Pillow-SIMD as its only PIL."""

import glob
import os
import sys
from multiprocessing import Pool

import numpy as np
from PIL import Image

SIZE = int(sys.argv[3])


def load(path):
    image = Image.open(path)
    drafted = image.draft("RGB", (2 * SIZE, 2 * SIZE))
    image = image if image.mode == "RGB" else image.convert("RGB")
    return np.asarray(image.resize((SIZE, SIZE), Image.LANCZOS, box=drafted[1] if drafted else None))


if __name__ == "__main__":
    paths = sorted(glob.glob(os.path.join(glob.escape(sys.argv[1]), "*", "*")))
    rows = np.empty((len(paths), SIZE, SIZE, 3), np.uint8)
    with Pool(int(sys.argv[4]) if len(sys.argv) > 4 else None) as pool:
        for index, row in enumerate(pool.imap(load, paths, chunksize=64)):
            rows[index] = row
    np.save(sys.argv[2], rows)
