"""A dataset in a module of its own, which any worker process can import."""

import io
import os
import time

import numpy as np
from PIL import Image


def pixels(number):
    return np.random.default_rng(number).integers(0, 256, (8, 8, 3), np.uint8)


def png(number):
    Image.fromarray(pixels(number)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


class Slow:
    """Reads its images from files, and logs who asked for which."""

    classes = ("z", "y", "x")

    def __init__(self, root, count=30):
        self.root, self.count = root, count
        for number in range(count):
            (root / f"{number}.png").write_bytes(png(number))

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        time.sleep(0.008)
        with (self.root / "log").open("a") as log:
            log.write(f"{os.getpid()}\n")
        return Image.open(self.root / f"{index}.png").convert("RGB"), index % 3

    def calls(self):
        log = self.root / "log"
        pids = log.read_text().split()
        log.unlink()
        return [int(pid) for pid in pids if int(pid) != os.getpid()]
