"""`python with_opencv.py SRC OUT SIZE WORKERS`: a pool, JPEG decoding at reduced scale, and area resampling."""

import os
import sys
from multiprocessing import Pool
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

SIZE = int(sys.argv[3])
REDUCED = {8: cv2.IMREAD_REDUCED_COLOR_8, 4: cv2.IMREAD_REDUCED_COLOR_4, 2: cv2.IMREAD_REDUCED_COLOR_2}
MASKS = os.path.join(sys.argv[1], "masks")
HAS_MASKS = os.path.isdir(MASKS)
cv2.setNumThreads(0)


def mode_for(path):
    """OpenCV cannot read a header alone, and Pillow's pays only for a large JPEG. The margin is the tuned script's."""
    if not path.lower().endswith((".jpg", ".jpeg")) or os.path.getsize(path) < SIZE * SIZE * 8:
        return cv2.IMREAD_COLOR
    with Image.open(path) as header:
        room = min(header.size) // (2 * SIZE)
    return next((flag for scale, flag in REDUCED.items() if scale <= room), cv2.IMREAD_COLOR)


def load(path):
    image = cv2.imread(path, mode_for(path) | cv2.IMREAD_IGNORE_ORIENTATION)
    row = cv2.cvtColor(cv2.resize(image, (SIZE, SIZE), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB)
    if not HAS_MASKS:
        return row, None
    mask = cv2.imread(os.path.join(MASKS, os.path.basename(path)), cv2.IMREAD_UNCHANGED)
    return row, cv2.resize(mask, (SIZE, SIZE), interpolation=cv2.INTER_NEAREST)


if __name__ == "__main__":
    paths = sorted(map(str, Path(sys.argv[1]).glob("images/*" if HAS_MASKS else "*/*")))
    rows, masks = np.empty((len(paths), SIZE, SIZE, 3), np.uint8), np.empty((len(paths), SIZE, SIZE), np.uint8)
    with Pool(int(sys.argv[4])) as pool:
        for index, (row, mask) in enumerate(pool.imap(load, paths, chunksize=64)):
            rows[index] = row
            if HAS_MASKS:
                masks[index] = mask
    np.save(Path(sys.argv[2], "rows.npy"), rows)
    if HAS_MASKS:
        np.save(Path(sys.argv[2], "masks.npy"), masks)
