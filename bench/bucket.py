"""Convert from a bucket and train from one, against the local disk and LitData.

    python bench/bucket.py [SRC] --minio PROGRAM [--peers PYTHON] [--count 20000] [--jobs convert ...] [--work DIR]

The server and the relay run on this machine, and take cores from what is measured. So each time is given as it was,
and net: less the server's and the relay's CPU time, divided among the cores. The server is conda-forge's minio-server.
"""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from xxhash import xxh3_64

import pixmill
from bucket_server import BUCKET, Server
from corpus import link_corpus, photos_in
from pixmill.base.addresses import Address
from pixmill.base.prefetch import prefetched
from pixmill.cloud.bucket import bucket_of
from pixmill.store.remote.layout import BucketDataset
from pixmill.system.machine import usable_cores

LITDATA = Path(__file__).parent / "peers/with_litdata.py"
SHARD_FILES = 2000


def once(work: Path, name: str, make: Callable[[], object]) -> None:
    if not (mark := work / f"{name}.done").exists():
        make()
        mark.touch()


def upload(folder: Path) -> None:
    bucket, paths = bucket_of(Address.of(BUCKET)), [path for path in folder.rglob("*") if path.is_file()]
    keys = ((path.relative_to(folder.parent).as_posix(), path) for path in paths)
    list(prefetched(lambda pair: bucket.write(pair[0], pair[1].read_bytes(), ""), keys, 4, 4))


def write_shards(photos: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    paths = sorted(photos.glob("*/*"))
    for first in range(0, len(paths), SHARD_FILES):
        with tarfile.open(folder / f"{first:08d}.tar", "w", dereference=True) as tar:
            for path in paths[first : first + SHARD_FILES]:
                tar.add(path, path.name)
                (label := folder.parent / "label").write_text(path.parent.name[-1])
                tar.add(label, f"{path.stem}.cls")


def timed(server: Server, job: Callable[[], object]) -> tuple[float, float]:
    """The seconds, as they were and net."""
    began, spent = time.perf_counter(), server.cpu_seconds()
    job()
    seconds = time.perf_counter() - began
    return seconds, seconds - (server.cpu_seconds() - spent) / usable_cores()


def convert(source: object, out: Path, *flags: str) -> str:
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "pixmill", "convert", str(source), out, "--quiet", *flags]
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    return (out / "SHA256SUMS").read_text()


def race_converting(server: Server, work: Path, size: int) -> None:
    for name in ("photos", "shards"):
        sums, out = [], work / "out"
        for path in (work / name).glob("*.tar"):
            path.read_bytes()
        server.traffic()
        (near, _), (far, net) = (
            timed(server, lambda at=at, sums=sums, out=out: sums.append(convert(at, out, "--size", str(size))))
            for at in (work / name, f"{BUCKET}/{name}")
        )
        assert sums[0] == sums[1], "the checksums differ"
        requests, fetched = server.traffic()
        print(
            f"{name} to {size} px: local {near:.1f} s, bucket {far:.1f} s, net {net:.1f} s: {near / net:.0%} of the "
            f"speed; {requests:,} requests, {fetched / 1e9:.2f} GB",
            flush=True,
        )


def epoch(place: object, size: int, cache: Path, check: bool = False) -> tuple[float, str]:
    """The seconds to the first batch, and with `check` a digest of all. Memory and cache are a tenth of `size`."""
    shutil.rmtree(cache, ignore_errors=True)
    began, first, digest = time.perf_counter(), 0.0, xxh3_64()
    ds = pixmill.open(place, cache=cache, cache_size=size // 10)
    augment = pixmill.Augment(resized_crop=(0.08, 1), flip=0.5)
    for images, labels in pixmill.Loader(ds, 64, size=224, augment=augment, memory=size // 10):
        first = first or time.perf_counter() - began
        for array in (images, labels) if check else ():
            digest.update(array.data)
    return first, digest.hexdigest()


def race_training(server: Server, work: Path, peers: str) -> None:
    size, rows = (work / "pack/train/images.bin").stat().st_size, len(pixmill.open(work / "pack"))
    epoch(work / "pack", size, work / "cache")
    near, _ = timed(server, lambda: epoch(work / "pack", size, work / "cache"))
    stored = BucketDataset.read(Address.of(f"{BUCKET}/pack"))
    link, link_net = timed(server, lambda: sum(map(len, stored.blocks("train/images.bin", 0, size))))
    server.traffic()
    firsts = []
    far, net = timed(server, lambda: firsts.append(epoch(f"{BUCKET}/pack", size, work / "cache")[0]))
    requests, fetched = server.traffic()
    whole = sum(path.stat().st_size for path in work.glob("pack/train/*.bin"))
    print(f"local loader {rows / near:,.0f} images/s; link {rows / link:,.0f}, net {rows / link_net:,.0f}")
    print(
        f"cold epoch {rows / far:,.0f} images/s, net {rows / net:,.0f}: {max(near, link_net) / net:.0%} of the slower; "
        f"first batch {firsts[0]:.2f} s; {requests:,} requests, {fetched / whole:.3f} bytes a byte",
        flush=True,
    )
    if not (work / "litdata.done").exists():
        print("LitData is missing")
        return
    shutil.rmtree(work / "cache")
    (work / "cache").mkdir()
    arguments = ["epoch", f"{BUCKET}/litdata", work / "cache", str(size // 10), str(usable_cores())]
    with subprocess.Popen([peers, LITDATA, *arguments], stdout=subprocess.PIPE, text=True) as peer:
        peer.stdout.readline()
        spent = server.cpu_seconds()
        version, first, seconds = peer.stdout.readlines()[-1].split()
    theirs = float(seconds) - (server.cpu_seconds() - spent) / usable_cores()
    print(
        f"LitData {version}: {rows / float(seconds):,.0f} images/s, net {rows / theirs:,.0f}; first batch "
        f"{float(first):.2f} s. Ours is {float(seconds) / far:.2f}x, net {theirs / net:.2f}x"
    )


def survive_faults(server: Server, work: Path) -> None:
    size = (work / "pack/train/images.bin").stat().st_size
    jobs = {
        "photos": lambda top: convert(f"{top}/photos", work / "out", "--limit-per-class", "300"),
        "shards": lambda top: convert(f"{top}/shards/0000[02]000.tar", work / "out"),
        "batches": lambda top: epoch(f"{top}/pack", size, work / "cache", check=True)[1],
    }
    for name, job in jobs.items():
        server.traffic(failing=20)
        (restart := threading.Timer(1.5, server.restart)).start()
        far = job(BUCKET)
        restart.join()
        assert far == job(work), f"{name} differ"
        print(f"{name}: equal, with one request in 20 failing and the server restarted", flush=True)


def prepare(work: Path, source: Path | None, count: int, peers: str) -> None:
    once(work, "links", lambda: link_corpus(photos_in(source, work), count, work / "photos"))
    once(work, "photos", lambda: upload(work / "photos"))
    once(work, "shards", lambda: (write_shards(work / "photos", work / "shards"), upload(work / "shards")))
    once(work, "pack", lambda: pixmill.convert(work / "photos", work / "pack", pack=True, split="train"))
    once(work, "push", lambda: pixmill.push(work / "pack", f"{BUCKET}/pack"))
    if not (work / "litdata.done").exists():
        shutil.rmtree(work / "litdata", ignore_errors=True)
        if not subprocess.run([peers, LITDATA, "write", work / "photos", work / "litdata"]).returncode:
            once(work, "litdata", lambda: upload(work / "litdata"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", nargs="?", type=Path, help="a folder of JPEGs; by default, drawn ones")
    parser.add_argument("--minio", default="minio")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has LitData")
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--sizes", nargs="+", type=int, default=[32])
    parser.add_argument("--jobs", nargs="*", choices=["convert", "train", "faults"], default=None)
    parser.add_argument("--work", type=Path, help="keeps the files for another run on the same photos")
    arguments = parser.parse_args()
    jobs = ["convert", "train", "faults"] if arguments.jobs is None else arguments.jobs
    with ExitStack() as stack:
        work = (arguments.work or Path(stack.enter_context(tempfile.TemporaryDirectory()))).absolute()
        server = stack.enter_context(closing(Server(arguments.minio, work / "server")))
        prepare(work, arguments.source, arguments.count, arguments.peers)
        server.go_far()
        for size in arguments.sizes if "convert" in jobs else ():
            race_converting(server, work, size)
        if "train" in jobs:
            race_training(server, work, arguments.peers)
        if "faults" in jobs:
            survive_faults(server, work)


if __name__ == "__main__":
    main()
