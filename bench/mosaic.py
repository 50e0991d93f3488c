"""Races `DetectionLoader` against ultralytics' dataset with its RAM cache: 640 px, default settings, one core.

    python bench/mosaic.py DATASET --peer PYTHON

DATASET is a YOLO folder with a `data.yaml`. PYTHON belongs to an environment that has ultralytics, which runs offline
and on a copy, since it writes beside its images. The contestants take turns, and the median of each counts.
"""

import argparse
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from itertools import chain, count
from pathlib import Path
from unittest import mock

SIZE, BATCH, SECONDS, ROUNDS = 640, 16, 1.5, 5


def rate(batches):
    """Images a second, given the size of each batch as it is made."""
    next(batches)
    images, start = 0, time.perf_counter()
    while (seconds := time.perf_counter() - start) < SECONDS:
        images += next(batches)
    return images / seconds


def serve_peer(folder, names):
    """Answers each line of standard input with a measurement."""

    def refuse(*_, **__):
        raise OSError("the race runs offline")

    socket.socket.connect = socket.getaddrinfo = refuse
    answers, sys.stdout = sys.stdout, sys.stderr
    import cv2
    import torch
    import ultralytics
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    data = {"names": dict(enumerate(names)), "nc": len(names), "channels": 3}
    dataset = build_yolo_dataset(get_cfg(overrides={"imgsz": SIZE, "cache": "ram"}), folder, BATCH, data, mode="train")
    assert dataset.augment and all(image is not None for image in dataset.ims)
    samples = (dataset[index % len(dataset)] for index in count())
    batches = (len(dataset.collate_fn([next(samples) for _ in range(BATCH)])["img"]) for _ in count())
    print(ultralytics.__version__, file=answers, flush=True)
    for _ in sys.stdin:
        print(rate(batches), file=answers, flush=True)


def ours(dataset, threads=0, has_kernel=True, **settings):
    import pixmill
    from pixmill.train import mosaic_pixels

    with nullcontext() if has_kernel else mock.patch.object(mosaic_pixels, "kernel", lambda: None):
        loader = pixmill.DetectionLoader(dataset, BATCH, augment=pixmill.Mosaic(**settings), threads=threads)
        return rate(len(batch[0]) for batch in chain.from_iterable(loader for _ in count()))


def race(source, python, work):
    import cv2
    import yaml

    import pixmill

    cv2.setNumThreads(0)
    dataset = pixmill.open(pixmill.convert(source, work / "cache", size=SIZE).out)
    train = shutil.copytree(source, work / "copy") / yaml.safe_load((source / "data.yaml").read_text())["train"]
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    offline = {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(work),
        "YOLO_VERBOSE": "false",
    }
    command = [python, __file__, "--serve", str(train), json.dumps(dataset.classes)]
    with subprocess.Popen(command, env=os.environ | offline, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:
        version = peer.stdout.readline().decode().strip() or sys.exit("ultralytics did not start")

        def theirs():
            peer.stdin.write(b"\n")
            peer.stdin.flush()
            return float(peer.stdout.readline())

        def on_all_cores():
            os.sched_setaffinity(0, cores)
            result = ours(dataset, threads=None)
            os.sched_setaffinity(0, {max(cores)})
            return result

        contestants = {
            f"ultralytics {version}, RAM cache": theirs,
            "pixmill": lambda: ours(dataset),
            "pixmill, OpenCV alone": lambda: ours(dataset, has_kernel=False),
            "pixmill, degrees=10": lambda: ours(dataset, degrees=10),
            f"pixmill, {len(cores)} cores": on_all_cores,
        }
        rounds = [[run() for run in contestants.values()] for _ in range(ROUNDS)]
    base = statistics.median(rates[0] for rates in rounds)
    for name, rates in zip(contestants, zip(*rounds, strict=True), strict=True):
        middle = statistics.median(rates)
        print(f"{name:34} {middle:6,.0f} images/s  {middle / base:5.1f}x  ({min(rates):,.0f} to {max(rates):,.0f})")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--serve"]:
        serve_peer(sys.argv[2], json.loads(sys.argv[3]))
    else:
        parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
        parser.add_argument("dataset", type=Path)
        parser.add_argument("--peer", required=True, metavar="PYTHON")
        arguments = parser.parse_args()
        with tempfile.TemporaryDirectory() as work:
            race(arguments.dataset, arguments.peer, Path(work))
