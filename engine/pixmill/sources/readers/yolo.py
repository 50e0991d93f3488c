"""YOLO datasets: a `data.yaml`, or images with a text file of boxes each."""

import math
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from pixmill.base.arrays import Ints, Mask
from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SPLITS
from pixmill.sources.detection import pairing
from pixmill.sources.detection.collecting import Collector
from pixmill.sources.detection.lookup import DiskLookup, Lookup, find, is_below, keyed, parents, sample_texts, texts_of
from pixmill.sources.detection.split_lists import splits_of
from pixmill.sources.detection.yolo_config import find_config, read_config
from pixmill.sources.detection.yolo_rows import Extra, guess_extra, looks_like_rows, parse_row, rows_of
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.labels import numbered_classes, whole_number
from pixmill.sources.layout import class_name
from pixmill.sources.listing import Listing
from pixmill.sources.naming import YAML_SUFFIXES, distinct_names, from_root, label_folder
from pixmill.sources.paths import stem
from pixmill.sources.readers.protocol import Claim
from pixmill.sources.readers.source import Request, Source
from pixmill.sources.report import Confidence

MAX_LABEL_BYTES = 64 << 20
_NAME_FILES = (b"classes.txt", b".names", b"_darknet.labels")
_NO_LABELS = re.compile(r"(?i)(?:classes|(?<![^/])(?:readme[^/]*|train|val|valid|test))\.txt$")
_SAMPLED = 32


def claim(source: Source) -> Claim | None:
    request, report = source.request, source.report
    if source.is_named(*YAML_SUFFIXES) and request.recipe.reads_shapes:
        read = partial(_read_configured, DiskLookup(report, request.outputs), from_root(source.path), request)
        return Claim(Confidence.CERTAIN, ("is a YAML file",), read, (source.path.name,))
    if not request.seeks_boxes or source.tree is None:
        return None
    lookup = Lookup(source.tree, source.path)
    if (path := find_config(lookup)) is None:
        return _claim_unconfigured(source, lookup)

    def read_found() -> Listing:
        lookup.count_as_read([path], report)
        return _read_configured(lookup, path, request)

    return pairing.claim_boxes(source, "YOLO", Confidence.CERTAIN, f"has {quoted(path)}", (path,), read_found)


def _read_configured(lookup: Lookup, config_path: str, request: Request) -> Listing:
    config, report = read_config(lookup, config_path), request.report
    home = posixpath.dirname(config.path)
    places = list(config.places(lookup, request))
    lists = {path: split for split, path in reversed(places) if not lookup.has_folder(path)}
    listed = {path: TextColumn.of(_listed(lookup, path, home, split, request)) for path, split in lists.items()}
    if isinstance(lookup, DiskLookup):
        report.used.append(TextColumn.of(listed))
    else:
        lookup.count_as_read(listed, report)
    folders = [path for _, path in places if path not in listed] if places else [home]
    folders += {posixpath.dirname(name) for names in listed.values() for name in names}
    lookup.cover([*folders, *map(label_folder, folders)])
    names = lookup.images.names
    splits = np.full(len(names), -1, np.int8)
    for split, path in places:
        inside = find(names, listed[path]) >= 0 if path in listed else is_below(names, [path])
        if path in listed and len(lost := listed[path][find(listed[path], names) < 0]):
            told = f"{counted(len(lost), 'image')} that cannot be found: {examples(lost, len(lost))}"
            report.warnings.append(f"{lookup.shown(path)} lists {told}")
        if twice := np.count_nonzero(inside & (splits >= 0) & (splits != split)):
            told = f"{counted(int(twice), 'image')} of {SPLITS[split]} also in an earlier split, which keeps them"
            report.warnings.append(f"{lookup.shown(config.path)} has {told}")
        splits[inside & (splits < 0)] = split
    used = splits >= 0 if places else is_below(names, folders)
    pairing.tell_unlisted(names[~used], home, "split of the YAML file", report)
    images = keyed(lookup.images.take(used), home)
    images = replace(
        images, splits=splits[used] if places else pairing.splits_by_folder(images.keys, request.recipe.reading)
    )
    files, found = _pair(images, lookup, request)
    if len(images) and (found < 0).all():
        example = posixpath.join(label_folder(posixpath.dirname(images.names[0])), posixpath.basename(images.names[0]))
        raise SourceError(
            f"{lookup.shown(config.path)}: no image has a label file, such as {lookup.shown(stem(example))}.txt; "
            "put them there, or pass the folder with --no-boxes"
        )
    extra = Extra.KEYPOINTS if config.has_keypoints else None
    return _read(images, np.ones(len(images), bool), files, found, home, config.names, extra, request)


def _listed(lookup: Lookup, path: str, home: str, split: int, request: Request) -> Iterator[str]:
    """The images of a list file. Its paths lead from its folder or one above, perhaps after a stale beginning."""
    lines = [line.strip().strip('"').replace("\\", "/") for line in lookup.text(path).split("\n") if line.strip()]
    own = posixpath.dirname(path)
    ways = [(base, skip) for skip in range(12) for base in dict.fromkeys([own, home, *list(parents(own))[:2]])]

    def lead(line: str, base: str, skip: int) -> str:
        return lookup.join(base, line.split("/", skip)[-1]) or ""

    sample = [*lines[:_SAMPLED], *lines[:: len(lines) // _SAMPLED + 1]]
    way = next((way for way in ways if any(lookup.has_file(lead(line, *way)) for line in sample)), None)
    if lines and way is None:
        told = f"{lookup.shown(path)}: lists images that are not there, such as {examples(lines, 1, 1)}"
        if split == 0:
            raise SourceError(f"{told}; mend the paths")
        request.report.warnings.append(f"{told}, so {SPLITS[split]} is left out")
    return (found for line in lines if way and (found := lead(line, *way)))


def given_names(request: Request) -> Sequence[str] | None:
    """Those that the user gives the ids. A dataset of masks begins with a background, which has no id in YOLO."""
    if by_id := request.rules.label_map:
        return [by_id.get(number, str(number)) for number in range(max(by_id) + 1)]
    known = tuple(request.known_classes)
    if request.recipe.has_masks and known:
        return known[1:]
    return request.rules.classes or known or None


def _claim_unconfigured(source: Source, lookup: Lookup) -> Claim | None:
    """None unless the text files are boxes. The user's class names serve where the source has no list of them."""
    request = source.request
    names = given_names(request)
    texts = with_suffix(lookup.others, (b".txt",))
    if not pairing.is_convincing(texts.names, len(lookup.images), "labels"):
        return None
    is_filled = np.count_nonzero(texts.sizes) > max(_SAMPLED, len(texts) / 2)
    if is_filled and not any(looks_like_rows(text, math.inf) for text in sample_texts(texts, MAX_LABEL_BYTES)):
        return None  # Pairing a million captions with their images would be for nothing.
    files, found = _pair(lookup.images, lookup, request)
    if not pairing.is_convincing(files.names[found[found >= 0]], len(found), "labels"):
        return None
    paired = files.take(np.unique(found[found >= 0]))
    filled = paired.take(paired.sizes > 8)
    sample = texts_of(filled.take(np.sort(filled.names.argsort()[:_SAMPLED])), "", MAX_LABEL_BYTES)
    # Files in other places than YOLO's may well be another format's, in pixels.
    most = math.inf if (_own_pairs(lookup.images, files) >= 0).any() else 1.5
    votes = [isinstance(text, str) and looks_like_rows(text, most) for _, text in sample]
    if 2 * sum(votes) < len(votes) or not (votes or (names and not paired.sizes.any())):
        return None
    name_files = sorted(with_suffix(lookup.others, _NAME_FILES).names)[:_SAMPLED]

    def read() -> Listing:
        root = pairing.dataset_root(chain(lookup.images.names, paired.names))
        images = keyed(lookup.images, root)
        splits, is_unlisted = pairing.splits_by_folder(images.keys, request.recipe.reading), np.zeros(len(images), bool)
        if request.recipe.reading > 1:
            splits, is_unlisted = splits_of(images, lookup, request)
        pairing.tell_unlisted(images.keys[is_unlisted], "", "list of a split", source.report)
        lookup.count_as_read(name_files, source.report)
        own = _own_names(lookup, name_files) or names
        return _read(replace(images, splits=splits), ~is_unlisted, files, found, root, own, None, request)

    reason = f"has a text file of boxes for {counted(len(paired), 'image')}"
    return pairing.claim_boxes(source, "YOLO", Confidence.LIKELY, reason, [*name_files, *paired.names], read)


def _own_names(lookup: Lookup, paths: Sequence[str]) -> tuple[str, ...] | None:
    """From `classes.txt` as LabelImg writes it, or from Darknet's list."""
    lists = {tuple(class_name(line.strip()) for line in lookup.text(path).strip().split("\n")): path for path in paths}
    longest = max(lists, key=len, default=None)
    for names, path in lists.items():
        if longest and names != longest[: len(names)]:
            raise SourceError(f"{lookup.shown(path)} and {lookup.shown(lists[longest])} list other classes; keep one")
    return longest if longest and any(longest) else None


def _pair(images: Listing, lookup: Lookup, request: Request) -> tuple[Listing, Ints]:
    """The text files, and which of them each image has."""
    files = with_suffix(lookup.others, (b".txt",))
    found = _own_pairs(images, files)
    return files, found if (found >= 0).any() or request.recipe.reading == 1 else pairing.pair(
        images.names, files.names
    )


def _own_pairs(images: Listing, files: Listing) -> Ints:
    stems = TextColumn.of(map(stem, files.names))
    parts = map(posixpath.split, images.names)
    apart = find(TextColumn.of(posixpath.join(label_folder(folder), stem(name)) for folder, name in parts), stems)
    return np.where(apart >= 0, apart, find(TextColumn.of(map(stem, images.names)), stems))


def _read(
    images: Listing,
    wanted: Mask,
    files: Listing,
    found: Ints,
    root: str,
    names: Sequence[str] | None,
    extra: Extra | None,
    request: Request,
) -> Listing:
    report, paired = request.report, files.take(np.unique(found[found >= 0]))
    homes = set(map(posixpath.dirname, paired.names))
    is_label = (posixpath.dirname(name) in homes and not _NO_LABELS.search(name) for name in files.names)
    expected = np.fromiter(is_label, bool, len(files))
    images, found = pairing.take_paired(images, wanted, files, found, expected, root, report)
    if extra is None:
        extra = guess_extra(sample_texts(paired, MAX_LABEL_BYTES)) if request.recipe.reading > 1 else Extra.NOTHING
        if extra in (Extra.KEYPOINTS, Extra.SCORE):
            report.notes.append(f"took the long rows of the label files to have {extra.value}")
    if request.recipe.has_masks:
        from pixmill.sources.masks.drawings import from_yolo

        texts = pairing.paired_texts(files, found, root, MAX_LABEL_BYTES)
        return from_yolo(images, texts, names, extra, request, lacks_are_bare=True)
    collector, highest, beyond, has_first = Collector(images, request), -1, 0, False
    for image, file, text in pairing.paired_texts(files, found, root, MAX_LABEL_BYTES):
        if isinstance(text, SourceError):
            collector.spoil(image, text)
            continue
        for line, words in rows_of(text):
            try:
                label, corners = parse_row(words, names, extra)
            except ValueError as error:
                collector.reject(image, file, line, str(error))
                beyond = max(beyond, whole_number(words[0]) or 0)
            else:
                collector.add(image, label, corners, file, line)
                highest, has_first = max(highest, label), has_first or label == 0
    if names and beyond >= len(names):
        told = f"class ids go up to {beyond:,}, and there are {len(names):,} names"
        if highest >= 0 and not has_first and request.recipe.reading > 3:
            raise SourceError(
                f"{told}. No box has the id 0, so the labels may count from 1 or use COCO's category ids, and every "
                "box would get the wrong name; renumber the labels from 0, or list a name for each id from 0 to "
                f"{beyond:,}"
            )
        report.warnings.append(f"{told}; the boxes with no name are left out")
    if names:
        return collector.finish(distinct_names(names), "own")
    return collector.finish(numbered_classes(highest), "number")
