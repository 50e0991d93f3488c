"""Finds labels and splits in the images' file names."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixmill.base.columns import TextColumn
from pixmill.base.display import counted, examples, natural_key, quoted
from pixmill.base.errors import UsageError
from pixmill.settings.command import Flags
from pixmill.sources.description.schema import parse_target
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.proposers.draft import Draft, rows_of, try_on, without_class
from pixmill.sources.report import first_few
from pixmill.sources.request import Request
from pixmill.sources.split_words import split_and_rest, subject, words_of

NO_LABEL = "()"
"""The pattern that gives no image a label."""
_SAMPLE = 2000
_USUAL = [
    r"^(\D+?)[-_. (]*\d+\)?\.\w+$",
    r"^\d+[-_. ]+(\D+)\.\w+$",
    r"^([A-Za-z]{3,})[-_.]",
    r"^(\d{1,3})_\d+\.\w+$",
    r"^(\d{1,4})_(?:c\d|\d_)",
]
_CAMERA = re.compile(
    r"(?i)|dsc[fn]?|dji|pxl|gopr|p|pic|picture|photo|frame|scan|screenshot|whatsapp|landscape|portrait|[a-f]{1,2}"
)
"""Words for how a picture was taken, and not for what it shows."""


def label_by_pattern(drafts: Sequence[Draft], request: Request) -> None:
    """Write `--label-pattern` into the drafts. It is searched in the file's name, or in the key if it holds a slash."""
    pattern = request.recipe.source.label_pattern or ""
    if any(draft.target.get("kind") in ("boxes", "masks") for draft in drafts):
        raise UsageError("--label-pattern gives each image one class, and the source has boxes; pass --no-boxes")
    for draft in drafts:
        text: Any = "{path}" if "/" in pattern else "{filename}"
        if "/" in pattern and (wrapper := draft.keys.get("strip")):
            text = {"from": text, "regex": f"^{re.escape(wrapper)}/(.*)"}
        draft.images = [(split, without_class(own)) for split, own in draft.images]
        draft.keys["targets"] = {"label": {"kind": "class", "from": text, "regex": pattern}}
    each = [(rows_of([draft], request), parse_target("", draft.target).values[0]) for draft in drafts]
    keys = TextColumn.concatenate([rows.listing.keys for rows, _ in each])
    splits = np.concatenate([rows.listing.splits for rows, _ in each])
    is_found = np.concatenate([rows.fill(value).is_filled for rows, value in each])
    if len(keys) and not is_found.any() and pattern != NO_LABEL:
        raise UsageError(f"--label-pattern {quoted(pattern)} matches no image; they are {examples(keys, len(keys))}")
    # A split in which nothing matches is a contest's test set.
    if is_found.any() and len(missed := keys[~is_found & np.isin(splits, [-1, *np.unique(splits[is_found])])]):
        request.report.warnings.append(
            f"--label-pattern misses {counted(len(missed), 'image')}, kept with label -1: {first_few(missed)}"
        )


def _some_names(keys: TextColumn, count: int) -> list[str]:
    return [key.rpartition("/")[2] for key in keys[:: max(1, len(keys) // count)]]


def pattern_choice(keys: TextColumn) -> dict[str, Flags]:
    """Offer a `--label-pattern` by which the names fall into a few groups, if there is one."""
    names = _some_names(keys, _SAMPLE)
    for pattern in _USUAL:
        counts = Counter(match[1] for match in map(re.compile(pattern).search, names) if match)
        words = [word for word in counts if word.isdigit() or not _CAMERA.fullmatch(subject(word))]
        matched = sum(counts[word] for word in words)
        is_clean = len({word.casefold() for word in words}) == len(words) and len({*map(subject, words)} - {""}) != 1
        if len(words) > 1 and is_clean and 3 * matched >= len(names) and matched >= 2 * len(words):
            classes = examples(sorted(words, key=natural_key), len(words))
            return {f"for the classes in the files' names, {classes}": {"label_pattern": pattern}}
    return {}


def split_by_names(drafts: Sequence[Draft], rows: Rows, request: Request) -> None:
    """Write a split for images whose names all have a split word and say nothing else, as `train_001.jpg` does."""

    def shapes_of(names: list[str]) -> set[str]:
        shapes = {re.sub("[0-9]+", "", name.rpartition(".")[0]) for name in names}
        is_stated = all(split_and_rest(shape)[0] >= 0 for shape in shapes) and len({*map(subject, shapes)}) == 1
        return shapes if is_stated else set()

    keys = rows.listing.keys
    if "tables" in drafts[0].keys and any(split_and_rest(name)[0] >= 0 for name in _some_names(keys, 16)):
        tables = try_on(rows, {"tables": drafts[0].keys["tables"]}, request)[0].tables.values()
        keys = keys[np.unique(np.concatenate([table.images for table in tables]).clip(max=len(keys) - 1))]
    if (rows.listing.splits < 0).all() and shapes_of(_some_names(keys, 16)):
        shapes = shapes_of(_some_names(keys, len(keys)))
        if len({split_and_rest(shape)[0] for shape in shapes}) > 1:
            request.report.notes.append("each image is in the split that it is named after")
            words = sorted(
                {word for shape in shapes for word in words_of(shape) if split_and_rest(word)[0] >= 0}, reverse=True
            )
            for draft in drafts:
                draft.keys["split"] = {"from": "{filename}", "regex": f"(?i){'|'.join(words)}"}
