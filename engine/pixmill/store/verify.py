"""`pixmill.verify`, which checks a dataset against its checksums."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from pixmill.base.addresses import Address, is_remote
from pixmill.base.display import byte_size, counted, examples, printable
from pixmill.base.errors import DatasetError
from pixmill.store.consistent_reads import read_consistently, read_manifests, work_folder
from pixmill.store.files import Checksum, file_checksum
from pixmill.store.integrity import label_problems, manifest_problems
from pixmill.store.manifest import Manifest
from pixmill.store.npy import REPAIR
from pixmill.store.snapshot import StoredSplit


@dataclass(frozen=True)
class Verdict:
    """The result of `verify`: what was checked, and a line for each problem, which begins with the damaged file."""

    files: int
    size: int
    problems: tuple[str, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        state = "sound" if self.ok else f"damaged: {examples(self.problems, len(self.problems))}"
        return f"<verdict on {counted(self.files, 'file')} of {byte_size(self.size)}: {state}>"


def verify(path: str | os.PathLike[str]) -> Verdict:
    """Check the hashes, shapes and labels of a dataset, or of each size in a folder of several.

    Damage is reported in the verdict. `DatasetError` is raised where there is no readable manifest.
    """
    out = Path(path).expanduser()
    if is_remote(out):
        from pixmill.store.remote import layout, verifying

        datasets = layout.require_datasets(Address.of(out)).values()
        sizes = [checksum.size for dataset in datasets for checksum in dataset.manifest.files.values()]
        return Verdict(len(sizes), sum(sizes), tuple(each for one in datasets for each in verifying.problems_of(one)))
    return read_consistently(out, lambda: _verify(out))


def _verify(out: Path) -> Verdict:
    manifests = read_manifests(out)
    checksums = {
        folder / name: checksum for folder, manifest in manifests.items() for name, checksum in manifest.files.items()
    }
    with ThreadPoolExecutor(4) as threads:
        problems = [problem for problem in threads.map(_check_file, checksums, checksums.values()) if problem]
    for folder, manifest in manifests.items():
        problems += [*manifest_problems(folder, manifest), *_check_arrays(folder, manifest)]
    if problems and (work := work_folder(out)).exists():
        problems.insert(0, f"{printable(work)}: a run has not finished, which may explain the rest; run it again")
    return Verdict(len(checksums), sum(checksum.size for checksum in checksums.values()), tuple(problems))


def _check_file(path: Path, expected: Checksum) -> str | None:
    try:
        size = path.stat().st_size
        if size != expected.size:
            return f"{printable(path)}: has {size:,} bytes, not {expected.size:,}; {REPAIR}"
        if file_checksum(path) != expected:
            return f"{printable(path)}: its content has changed, for its SHA-256 differs; {REPAIR}"
    except OSError as error:
        return f"{printable(path)}: cannot be read ({error.strerror}); {REPAIR}"
    return None


def _check_arrays(folder: Path, manifest: Manifest) -> Iterator[str]:
    for split in manifest.splits:
        try:
            columns = StoredSplit.open(folder, manifest, split).columns
        except DatasetError as error:
            yield str(error)
        else:
            yield from label_problems(folder, manifest, split, columns)
