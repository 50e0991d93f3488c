"""Writing a dataset's metadata: the reports, the README, the manifest, the checksums and the preview."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pixmill.base.arrays import Hashes
from pixmill.base.version import __version__
from pixmill.store import npy
from pixmill.store.edits import RELABELLED, RELABELLED_HEADER, Relabelled
from pixmill.store.excluded import EXCLUDED, EXCLUDED_HEADER, Excluded
from pixmill.store.files import FileSet
from pixmill.store.manifest import CHECKSUMS, NAME, PREVIEW, Manifest, checksum_lines, json_bytes
from pixmill.store.readme import dataset_readme
from pixmill.store.reference import REFERENCE
from pixmill.store.report import REJECTS, RejectRow, csv_blocks
from pixmill.system.files import sync_folder


@dataclass(frozen=True)
class Reports:
    """The contents of a dataset's reports, with rows sorted by key. None keeps the previous version's report."""

    rejects: Iterable[RejectRow] | None = ()
    faults: Iterable[Sequence[str]] | None = ()
    """The problems with annotations: key, file, place and cause."""
    excluded: Excluded | None = field(default_factory=Excluded.none)
    relabelled: Relabelled | None = field(default_factory=dict)
    extras: dict[str, bytes] = field(default_factory=dict)
    """Further files, by their names."""
    reference: Hashes | None = None
    """The contents of `reference.npy`."""


def describe(files: FileSet, manifest: Manifest, reports: Reports, preview: Callable[[], bytes]) -> Manifest:
    """Write the metadata files, and return the manifest with its reject counts and all checksums."""
    reasons = Counter(manifest.rejects if reports.rejects is None else ())

    def tallied() -> Iterator[RejectRow]:
        for row in reports.rejects or ():
            reasons[row[1]] += 1
            yield row

    def report(name: str | None, given: object, header: Sequence[str], rows: Iterable[Sequence[str]] | None) -> None:
        if name and given is None and name in manifest.files:
            files.keep(name)
        elif name and given is not None and rows is not None:
            _write_report(files, name, header, rows)

    excluded, relabelled = reports.excluded, reports.relabelled
    report(REJECTS, reports.rejects, ("key", "reason", "detail"), tallied())
    report(manifest.fault_report, reports.faults, ("key", "file", "place", "cause"), reports.faults)
    report(EXCLUDED, excluded, EXCLUDED_HEADER, excluded.rows() if excluded else None)
    report(RELABELLED, relabelled, RELABELLED_HEADER, sorted(relabelled.items()) if relabelled else None)
    if reports.reference is None and REFERENCE in manifest.files:
        files.keep(REFERENCE)
    elif reports.reference is not None and len(reports.reference):
        npy.write_array(files, REFERENCE, "<u8", reports.reference)
    for extra, data in reports.extras.items():
        files.write(extra, data)
    files.write("label_map.json", json_bytes({name: number for number, name in enumerate(manifest.classes)}))
    manifest = replace(
        manifest, rejects=dict(sorted(reasons.items())), files=files.checksums, pixmill_version=__version__
    )
    files.write("README.md", dataset_readme(manifest).encode())
    manifest = replace(manifest, files=dict(sorted(files.checksums.items())))
    files.write(NAME, json_bytes(manifest.to_json()))
    files.write(CHECKSUMS, checksum_lines(files.checksums))
    files.write(PREVIEW, preview())
    for folder in {(files.root / name).parent for name in files.checksums}:
        if folder.exists():
            sync_folder(folder)
    return manifest


def _write_report(files: FileSet, name: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    report = files.create(name)
    for block in csv_blocks(header, rows):
        report.write(block)
    files.finish(name)
