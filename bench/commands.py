"""Times every command and loader once, on a small and on a large folder of photos.

python bench/commands.py [PHOTOS] [--large 8000] [--work DIR]
"""

import argparse
import compileall
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pixmill
from corpus import distinct_corpus, link_corpus, photos_in

SMALL = 30
COMMANDS = [
    "inspect SRC",
    "convert SRC out",
    "convert SRC large --size 224",
    "convert SRC pack --pack",
    "convert SRC shrunk --pack --max-side 256",
    "convert SRC out",
    "append MORE out",
    "info out",
    "verify out",
    "verify pack",
    "edit out --rename class0=first",
    "edit out --split train=0.8,val=0.1,test=0.1",
    "edit pack --rename class0=first",
    "augment out copies --copies 2 --flip 0.5",
    "export out cifar --format cifar10",
    "export out folders --format folder",
    "export pack shards --format webdataset",
    "audit out",
    "audit pack",
]
CROPS = pixmill.Augment(resized_crop=(0.08, 1), flip=0.5)


def loaders(work: Path) -> dict:
    from torch.utils.data import DataLoader

    from pixmill.torch import CIFAR, SourceDataset, TorchDataset, TorchLoader

    small, large, pack = (pixmill.open(work / name) for name in ("out", "large", "pack"))
    return {
        "Loader, 32 px": lambda: pixmill.Loader(small, 256, augment=pixmill.Augment(crop_padding=4, flip=0.5)),
        "Loader, 224 px rows": lambda: pixmill.Loader(large, 64, augment=CROPS),
        "Loader, pack": lambda: pixmill.Loader(pack, 64, size=224, augment=CROPS),
        "TorchLoader, pack": lambda: TorchLoader(pack, 64, size=224, augment=CROPS),
        "TorchDataset, 32 px": lambda: DataLoader(TorchDataset(small), 256),
        "TorchDataset, pack": lambda: DataLoader(TorchDataset(pack), 64, collate_fn=list),
        "CIFAR": lambda: DataLoader(CIFAR(work / "out"), 256, collate_fn=list),
        "SourceDataset, 224 px": lambda: DataLoader(SourceDataset(work / "SRC", size=224), 64),
    }


def time_all(source: Path, more: list[Path], work: Path) -> list[tuple[str, float]]:
    """Return each job's name and seconds. A loader's job is one epoch."""
    work.mkdir()
    (work / "SRC").symlink_to(source)
    link_corpus(more, len(more), work / "MORE")
    times = []
    for command in COMMANDS:
        started = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "pixmill", *command.split()], cwd=work, capture_output=True)
        times.append((command, time.perf_counter() - started))
        if done.returncode:
            raise SystemExit(done.stderr.decode())
    for name, make in loaders(work).items():
        started = time.perf_counter()
        for _ in make():
            pass
        times.append((name, time.perf_counter() - started))
    shutil.rmtree(work)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="JPEG photos; drawn ones without it")
    parser.add_argument("--large", type=int, default=8000)
    parser.add_argument("--work", type=Path, help="keep the corpora here, as race.py does")
    options = parser.parse_args()
    compileall.compile_dir(Path(pixmill.__file__).parent, quiet=1)  # As installing it does.
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        photos = photos_in(options.folder, work)
        small, large = (
            time_all(distinct_corpus("jpeg", photos, count, options.work or work), photos[:10], work / "run")
            for count in (SMALL, options.large)
        )
    print(f"| seconds | {SMALL} photos | {options.large:,} photos |\n|---|---|---|")
    for (job, few), (_, many) in zip(small, large, strict=True):
        print(f"| {job} | {few:.2f} | {many:.2f} |")


if __name__ == "__main__":
    main()
