"""Sends SIGKILL at random moments to convert or append, or to one of their workers, and resumes each run.

Every result must have the checksums of an uninterrupted run.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import pixmill
from corpus import link_corpus, photos_in


def start(job: list, out: Path) -> psutil.Popen:
    command = [sys.executable, "-m", "pixmill", *map(str, job), str(out), "--quiet", "--workers", "2"]
    return psutil.Popen(command, stderr=subprocess.PIPE, text=True)


def finish(process: psutil.Popen, expected: int) -> None:
    errors = process.communicate(timeout=120)[1]  # The pipe closes only when no worker is left.
    if process.returncode not in (0, expected) or "Traceback" in errors:
        raise SystemExit(f"status {process.returncode}: {errors}")


def work_at_risk(out: Path) -> int:
    """The most images that any worker has decoded for a shard that is not done."""
    counts = [0]
    for path in out.glob(".pixmill/shards/*.flight.npy"):
        with suppress(OSError, ValueError, EOFError):
            counts.append(int(np.load(path)[0]))
    return max(counts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="JPEG photos; drawn ones without it")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--count", type=int, default=2500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, kills, lost, results = random.Random(options.seed), Counter(), 0.0, 0
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        photos = photos_in(options.folder, work)
        first, second = (link_corpus(photos[half::2], options.count, work / f"week{half}") for half in range(2))
        jobs, sums, seconds = [["convert", "--size", 128, first], ["append", second]], [], []
        for job in jobs:
            started = time.perf_counter()
            finish(start(job, work / "whole"), 0)
            seconds.append(time.perf_counter() - started)
            sums.append((work / "whole" / "SHA256SUMS").read_text())
        out = work / "out"
        while kills.total() < options.kills:
            shutil.rmtree(out, ignore_errors=True)
            for job, expected, whole in zip(jobs, sums, seconds, strict=True):
                process, limit = None, min(options.kills, kills.total() + 3)
                while process is None or process.returncode:
                    process = start(job, out)
                    time.sleep(chance.uniform(0.1, 0.9) * whole)
                    if process.poll() is None and kills.total() < limit:
                        with suppress(psutil.Error):
                            workers = [
                                child for child in process.children() if "resource_tracker" not in str(child.cmdline())
                            ]
                            victim = chance.choice(workers) if workers and chance.random() < 0.4 else process
                            lost = max(lost, work_at_risk(out) * 2 * whole / options.count)
                            victim.kill()
                            kills[f"{job[0]} {'parent' if victim is process else 'worker'}"] += 1
                    finish(process, -9)
                if (out / "SHA256SUMS").read_text() != expected or not pixmill.verify(out):
                    raise SystemExit(f"{job[0]} gave another result after {kills}")
                results += 1
    print(f"{kills.total()} kills {dict(kills)}: all {results} results have the uninterrupted checksums")
    print(f"a kill cost a worker at most {lost:.2f} s of decoding")


if __name__ == "__main__":
    main()
