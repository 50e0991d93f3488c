"""The readers, and the choice among those that claim a source."""

import importlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from pixmill.base import formats
from pixmill.base.addresses import is_remote
from pixmill.base.columns import TextColumn
from pixmill.base.display import printable
from pixmill.base.errors import SourceError
from pixmill.base.hashing import hash_texts
from pixmill.sources.fs.tree import Tree
from pixmill.sources.listing import Listing
from pixmill.sources.readers.protocol import Claim
from pixmill.sources.readers.source import Source, parquets_in, refusal_of
from pixmill.sources.report import Confidence, Reading
from pixmill.store.cifar.members import cifar_folders
from pixmill.store.manifest import datasets_in, has_manifest


@dataclass(frozen=True)
class Reader:
    name: str
    module: str
    """It has `claim(source) -> Claim | None`. A leading dot stands for this package."""
    may_apply: Callable[[Source], object] = lambda _: True
    """A cheap test, which spares other sources the import."""


def _may_be_dataset(source: Source) -> bool:
    with suppress(OSError):
        return source.is_folder and (is_remote(source.path) or any(map(has_manifest, datasets_in(source.path))))
    return False


def _may_be_cifar(source: Source) -> bool:
    with suppress(OSError):
        return not source.is_folder or bool(cifar_folders(source.path))
    return False


_MASK_WORDS = "mask|seg|trimap|annot|truth|gt|label|manual"

READERS = [
    Reader("pixmill dataset", ".dataset", _may_be_dataset),
    Reader("masks", ".masks", lambda source: source.request.recipe.has_masks),
    Reader("CIFAR", ".cifar", _may_be_cifar),
    Reader("Parquet", ".parquet", lambda source: not source.outer or len(parquets_in(source.outer))),
    Reader("Arrow", ".arrow", lambda source: source.is_named(b".arrow") or source.holds_only(b".arrow")),
    Reader("WebDataset", ".webdataset", lambda source: not source.is_folder or source.inner),
    Reader("YOLO", ".yolo", lambda source: source.is_named(b".yaml", b".yml") or source.holds(b".txt")),
    Reader("COCO", ".coco", lambda source: source.request.coco_files or source.holds(b".json")),
    Reader("Pascal VOC", ".voc", lambda source: source.holds(b".xml")),
    Reader("LabelMe", ".labelme", lambda source: source.holds(b".json")),
    Reader("KITTI", ".kitti", lambda source: source.holds(b".txt")),
    Reader("file of boxes", ".box_files", lambda source: source.holds(b".json", b".xml", b".csv", b".tsv", b".txt")),
    Reader("masks", ".masks", lambda source: source.has_folder(_MASK_WORDS)),
    Reader(
        "text files",
        ".texts",
        lambda source: source.request.reads_cells and source.holds(b".txt", b".caption", b".tags"),
    ),
    Reader("folders", ".folders"),
]
"""Asked in this order, until one is certain. The surest wins, and of those that are as sure, the first."""


def read_source(source: Source) -> Listing | Tree:
    """Let the surest reader read it, and add a `Reading` to the report."""
    report, earlier = source.report, len(source.report.used)
    claims = sorted(_claims(source), key=lambda pair: -pair[1].confidence)
    if not claims:
        what = (
            "one image" if formats.sniff(source.head) else "not a folder, a zip, a tar, a Parquet file or a label table"
        )
        refusal = refusal_of(source.head) or f"is {what}; pass the folder that holds the class folders"
        raise SourceError(f"{printable(source.path)}: {refusal}")
    (name, chosen), *others = claims
    content = chosen.read()
    files = TextColumn.concatenate([TextColumn.of(chosen.files), *report.used[earlier:]])
    files = files[np.sort(np.unique(hash_texts(files), return_index=True)[1])]
    rivals = (
        Reading(source.path, claim.name or other, claim.confidence, claim.reasons, claim.files)
        for other, claim in others
    )
    report.readings.append(
        Reading(source.path, chosen.name or name, chosen.confidence, chosen.reasons, files, tuple(rivals))
    )
    return content


def _claims(source: Source) -> Iterator[tuple[str, Claim]]:
    is_claimed = False
    for reader in READERS:
        if not reader.may_apply(source):
            continue
        try:
            claim: Claim | None = importlib.import_module(reader.module, __package__).claim(source)
        except SourceError:
            if not is_claimed:
                raise
            continue  # A damaged file of another format is no reason to refuse a source that can be read.
        if claim:
            yield reader.name, claim
            is_claimed |= claim.confidence > Confidence.POSSIBLE
            if claim.confidence is Confidence.CERTAIN:
                return
