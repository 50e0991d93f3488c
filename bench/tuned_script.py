"""The best short script: `python tuned_script.py SRC OUT.npy SIZE [WORKERS]`, run with Pillow-SIMD as its only PIL."""

import glob
import os
import sys
from multiprocessing import Pool

import numpy as np
from PIL import Image

SIZE = int(sys.argv[3])
MASKS = os.path.join(sys.argv[1], "masks")
HAS_MASKS = os.path.isdir(MASKS)


def load(path):
    image = Image.open(path)
    drafted = image.draft("RGB", (2 * SIZE, 2 * SIZE))
    image = image if image.mode == "RGB" else image.convert("RGB")
    row = np.asarray(image.resize((SIZE, SIZE), Image.LANCZOS, box=drafted[1] if drafted else None))
    if not HAS_MASKS:
        return row, None
    mask = Image.open(os.path.join(MASKS, os.path.basename(path)))
    return row, np.asarray(mask.resize((SIZE, SIZE), Image.NEAREST))


if __name__ == "__main__":
    paths = sorted(glob.glob(os.path.join(glob.escape(sys.argv[1]), "images" if HAS_MASKS else "*", "*")))
    rows, masks = np.empty((len(paths), SIZE, SIZE, 3), np.uint8), np.empty((len(paths), SIZE, SIZE), np.uint8)
    with Pool(int(sys.argv[4]) if len(sys.argv) > 4 else None) as pool:
        for index, (row, mask) in enumerate(pool.imap(load, paths, chunksize=64)):
            rows[index] = row
            if HAS_MASKS:
                masks[index] = mask
    np.save(sys.argv[2], rows)
    if HAS_MASKS:
        np.save(sys.argv[2] + ".masks.npy", masks)
