"""`python with_torchvision.py SRC OUT SIZE WORKERS`: its own decoder and its vectorised uint8 resize in a loader."""

import sys
from pathlib import Path

import numpy as np
import torch
from torchvision.io import ImageReadMode, decode_image
from torchvision.transforms.v2.functional import InterpolationMode, resize

SIZE = int(sys.argv[3])
BATCH = 64


def load(paths):
    images = (decode_image(path, ImageReadMode.RGB) for path in paths)
    rows = [resize(image, [SIZE, SIZE], InterpolationMode.BILINEAR, antialias=True) for image in images]
    return torch.stack([row.permute(1, 2, 0) for row in rows])


if __name__ == "__main__":
    torch.set_num_threads(1)
    paths = sorted(map(str, Path(sys.argv[1]).glob("*/*")))
    rows = np.empty((len(paths), SIZE, SIZE, 3), np.uint8)
    loader = torch.utils.data.DataLoader(paths, BATCH, num_workers=int(sys.argv[4]), collate_fn=load)
    for number, batch in enumerate(loader):
        rows[number * BATCH : (number + 1) * BATCH] = batch.numpy()
    np.save(Path(sys.argv[2], "rows.npy"), rows)
