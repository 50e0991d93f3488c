"""`python with_opencv.py SRC OUT SIZE WORKERS`: a pool, JPEG decoding at reduced scale, and area resampling."""

import sys
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

SIZE = int(sys.argv[3])
REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
cv2.setNumThreads(1)


def load(path):
    # OpenCV cannot read a header alone. The margin of two is the tuned script's.
    with Image.open(path) as header:
        room = min(header.size) // (2 * SIZE)
    mode = next((flag for scale, flag in REDUCED.items() if scale <= room), cv2.IMREAD_COLOR)
    image = cv2.imread(path, mode | cv2.IMREAD_IGNORE_ORIENTATION)
    return cv2.cvtColor(cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB)


if __name__ == "__main__":
    paths = sorted(map(str, Path(sys.argv[1]).glob("*/*")))
    rows = np.empty((len(paths), SIZE, SIZE, 3), np.uint8)
    with Pool(int(sys.argv[4])) as pool:
        for index, row in enumerate(pool.imap(load, paths, chunksize=64)):
            rows[index] = row
    np.save(Path(sys.argv[2], "rows.npy"), rows)
