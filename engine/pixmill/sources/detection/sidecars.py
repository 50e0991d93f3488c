"""Reading a set that has, for each image, a file of named boxes in pixels."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, natural_key, printable
from pixmill.base.errors import SourceError
from pixmill.sources.detection import pairing
from pixmill.sources.detection.collecting import Collector
from pixmill.sources.detection.lookup import Lookup, keyed, sample_texts
from pixmill.sources.detection.shapes import Drawing
from pixmill.sources.detection.split_lists import splits_of
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.layout import class_name
from pixmill.sources.listing import Listing
from pixmill.sources.readers.protocol import Claim
from pixmill.sources.readers.source import Request, Source
from pixmill.sources.report import Confidence, ScanReport
from pixmill.sources.split_words import TEST

MAX_BYTES = 64 << 20

Parse = Callable[[str, str], Drawing]
"""Takes a file's text and its name for messages. Raises `SourceError`."""


@dataclass(frozen=True)
class Sidecars:
    name: str
    suffix: bytes
    folder: str
    """Where the format keeps its files. A few of them there make a source a detection set."""
    has_boxes: Callable[[str], object]
    """Whether a text is of this format, and shows a box."""
    parser: Callable[[Sequence[str]], Parse]
    """Takes a sample of the texts, which may tell how the set counts."""
    omits_backgrounds: bool = False
    """Whether the format's tool writes no file for an image that was looked at and shows nothing."""


def claim_sidecars(source: Source, form: Sidecars) -> Claim | None:
    if not source.request.seeks_boxes or source.tree is None:
        return None
    lookup = Lookup(source.tree, source.path)
    files = with_suffix(lookup.others, (form.suffix,))
    if not pairing.is_convincing(files.names, len(lookup.images), form.folder):
        return None
    if not any(map(form.has_boxes, sample_texts(files, MAX_BYTES))):
        return None
    found = pairing.pair(lookup.images.names, files.names)
    if not pairing.is_convincing(files.names[found[found >= 0]], len(found), form.folder):
        return None
    paired = files.take(np.unique(found[found >= 0]))
    reason = f"has a {form.name} file for {counted(len(paired), 'image')}"
    read = partial(_read, lookup, files, found, form, source.request)
    return pairing.claim_boxes(source, form.name, Confidence.LIKELY, reason, paired.names, read)


def _read(lookup: Lookup, files: Listing, found: Ints, form: Sidecars, request: Request) -> Listing:
    report, paired = request.report, files.take(np.unique(found[found >= 0]))
    root, parse = (
        pairing.dataset_root(chain(lookup.images.names, paired.names)),
        form.parser([*sample_texts(paired, MAX_BYTES)]),
    )
    images, homes = keyed(lookup.images, root), set(map(posixpath.dirname, paired.names))
    expected = np.fromiter((posixpath.dirname(name) in homes for name in files.names), bool, len(files))
    splits, is_unlisted = splits_of(images, lookup, request)
    is_mask = np.fromiter(("segmentation" in key.lower().rpartition("/")[0] for key in images.keys), bool, len(images))
    is_mask &= found < 0
    report.ignored.update(["segmentation mask"] * int(is_mask.sum()))
    pairing.tell_unlisted(images.keys[is_unlisted & ~is_mask], "", "list of a split", report)
    wanted = ~is_unlisted & ~is_mask
    if request.recipe.reading > 3 and not form.omits_backgrounds:
        wanted &= ~_unannotated(images.keys, wanted & (found < 0), splits, found, form.name, report)
    images, found = pairing.take_paired(replace(images, splits=splits), wanted, files, found, expected, root, report)

    collector, ids = Collector(images, request), dict[str, int]()
    for image, file, text in pairing.paired_texts(files, found, root, MAX_BYTES):
        try:
            if isinstance(text, SourceError):
                raise text
            drawing = parse(text, printable(file))
        except SourceError as error:
            collector.spoil(image, error)
            continue
        collector.declare(image, *drawing.size)
        collector.dropped.update(drawing.dropped)
        for place, label, corners in drawing.boxes:
            if isinstance(corners, str) or not label:
                collector.reject(image, file, place, corners if isinstance(corners, str) else "the box has no class")
            else:
                collector.add_pixels(image, ids.setdefault(class_name(label), len(ids)), corners, file, place)
    classes = sorted(ids, key=natural_key)
    return collector.finish(classes, "name", np.argsort([ids[name] for name in classes]))


def _unannotated(keys: TextColumn, is_bare: Mask, splits: Ints, found: Ints, form: str, report: ScanReport) -> Mask:
    """Return and report the images with no label file, which would be taught as background whatever they show.

    A test split that has no label file at all is a contest's, and is kept.
    """
    if (found[splits == TEST] < 0).all():
        is_bare = is_bare & (splits != TEST)
    if len(bare := keys[is_bare]):
        report.ignored["with no label file"] += len(bare)
        report.warnings.append(
            f"left out {counted(len(bare), 'image')} with no {form} file: "
            f"{examples(bare[bare.argsort()[:3]], len(bare))}; a background image needs a file with no objects"
        )
    return is_bare
