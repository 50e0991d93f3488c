"""Race the loader on packed photos against torchvision, DALI, TurboLoader and FFCV, with the data in the page cache.

    python bench/photos.py [SRC] [--peers PYTHON] [--count 2048] [--rounds 3] [--jobs originals 512 ...] [--work DIR]

The job is a random resized crop to 224 px, a flip and normalising to float32, in batches of 64 on all cores. Each
library has a process of its own, and they take turns at whole epochs. The first round is not counted, and the figures
are medians. SRC's photos are linked until there are `count`. Each library holds every link as a file of its own, and
keeps no decoded pixels. docs/benchmarks.md says how to install the peers.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from corpus import distinct_corpus, link_corpus, photos_in
from peers.environments import Unavailable, last_line
from pixmill.system.machine import usable_cores

ROWS = [
    ("originals", "torchvision", "originals"),
    ("originals", "turboloader", "originals"),
    ("originals", "dali", "originals"),
    ("png", "dali", "saved as PNG"),
    ("12mp", "dali", "sheets of 12 megapixels"),
    ("512", "ffcv", "512 px, quality 90"),
    ("randaugment", "torchvision", "originals, RandAugment and erasing"),
    ("views", "torchvision", "originals, 2x224 + 8x96 views"),
    ("pil", "torchvision", "whole PIL images, on one core"),
]
CORPORA = {"png": 2, "12mp": 16}
"""The jobs with a corpus of their own, and how many times fewer files it has."""
JOBS = list(dict.fromkeys(job for job, _, _ in ROWS))


class Library:
    def __init__(self, name: str, python: Path | str, work: Path) -> None:
        self.rates: dict[str, list[float]] = {}
        self.version = self.absence = ""
        self._log = work / f"{name}.log"
        command = [python, Path(__file__).with_name("photo_loaders.py"), name, work, str(usable_cores())]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True, bufsize=1
            )
        with suppress(Unavailable):
            self.version = self._answer()

    def run_epoch(self, job: str) -> None:
        if not self.absence:
            print(job, file=self._process.stdin)
            with suppress(Unavailable):
                self.rates.setdefault(job, []).append(float(self._answer()))

    def rate(self, job: str) -> float:
        return statistics.median(self.rates[job][1:])

    def close(self) -> None:
        self._process.communicate()

    def _answer(self) -> str:
        if line := self._process.stdout.readline():
            return line.strip()
        self._process.wait()
        self.absence = last_line(self._log.read_text())
        raise Unavailable


def race(rows: list[tuple[str, str, str]], libraries: dict[str, Library], rounds: int) -> None:
    ours = libraries["pixmill"]
    turns = dict.fromkeys((job, name) for job, peer, _ in rows for name in ("pixmill", peer))
    for _ in range(rounds + 1):
        for job, name in turns:
            libraries[name].run_epoch(job)
        if ours.absence:
            raise SystemExit(f"pixmill failed: {ours.absence}")
    for job, name, title in rows:
        peer, line = libraries[name], f"{title:36}{ours.rate(job):7,.0f}  "
        if peer.absence:
            print(f"{line}{name} is missing: {peer.absence}")
        else:
            print(f"{line}{f'{name} {peer.version}':26}{peer.rate(job):7,.0f}{ours.rate(job) / peer.rate(job):7.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", nargs="?", type=Path, help="a folder of JPEGs; by default, drawn ones")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has the peers")
    parser.add_argument("--count", type=int, default=2048)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--work", type=Path, help="keeps the files for another run on the same photos")
    arguments = parser.parse_args()
    if not shutil.which(arguments.peers):
        parser.error(f"--peers {arguments.peers} is no program")
    rows = [row for row in ROWS if row[0] in arguments.jobs]
    with ExitStack() as stack:
        top = arguments.work or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        work = top / str(arguments.count)
        for job in {"photos", *CORPORA.keys() & arguments.jobs}:
            if not (work / job).exists():
                files, count = photos_in(arguments.source, work), arguments.count // CORPORA.get(job, 1)
                if job in CORPORA:
                    files = sorted(distinct_corpus(job, files, min(count, len(files)), work).glob("*/*"))
                link_corpus(files, count, work / job)
        pythons = {"pixmill": sys.executable} | {peer: arguments.peers for _, peer, _ in rows}
        libraries = {name: stack.enter_context(closing(Library(name, path, work))) for name, path in pythons.items()}
        print(f"{arguments.count:,} photos, {usable_cores()} cores. Photos a second: ours, the peer's", flush=True)
        race(rows, libraries, arguments.rounds)


if __name__ == "__main__":
    main()
