"""Fills a description's templates for each selected image."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pixmill.base.arrays import Index, Ints
from pixmill.base.columns import TextColumn, rank_within, sorted_distinct
from pixmill.base.display import examples, natural_key, quoted
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import SPLITS
from pixmill.sources.description.patterns import Field, Names, composed, replaced
from pixmill.sources.description.schema import Value
from pixmill.sources.interpreter.texts import Texts
from pixmill.sources.labels import whole_number
from pixmill.sources.listing import Listing
from pixmill.sources.paths import stem
from pixmill.sources.roots import Root, Roots
from pixmill.sources.split_words import split_and_rest

if TYPE_CHECKING:
    from pixmill.sources.interpreter.table import Table

WILDCARDS = {"*": "\0", "**": "\1"}
"""What stands for each in a filled template. No path has a NUL, and a name that holds `*` stays a name."""
LEFT_OUT = -2
"""The split number of an image that is left out."""
_UNKNOWN = "\0"


@dataclass(frozen=True)
class Rows:
    """The selected images, with the names and joined tables that templates can refer to."""

    listing: Listing
    """Its keys are the images' paths below their roots."""
    roots: Sequence[Root]
    """Indexed by `listing.source_ids`."""
    names: Mapping[str, Texts] = field(default_factory=dict)
    tables: Mapping[str, Table] = field(default_factory=dict)
    empty: Sequence[Names] = ()
    """The names of the folders that hold nothing."""

    def __len__(self) -> int:
        return len(self.listing)

    def take(self, index: Index) -> Rows:
        """Return some images. No table may have been joined yet."""
        assert not self.tables
        names = {name: texts.take(index) for name, texts in self.names.items()}
        return replace(self, listing=self.listing.take(index), names=names)

    def homes(self, own_root: str | None, opened: Roots) -> dict[int, Root]:
        """Return where a table's or target's files lie: its own root under -1, or else each root of the images."""
        if own_root:
            return {-1: opened.open(own_root)}
        return {source: self.roots[source] for source in sorted_distinct(self.listing.source_ids).tolist()}

    def by_table_row(self, values: Sequence[Value]) -> tuple[Ints, list[Texts]]:
        """Fill values once for each row that an image has in their first table.

        Return the rows' images and the texts.
        """
        used = [name for value in values for name in value.names()]
        if not (table := next((self.tables[name.partition(".")[0]] for name in used if "." in name), None)):
            return np.arange(len(self)), [*map(self.fill, values)]
        names = {
            name: table.cells(name.partition(".")[2])
            if name.startswith(f"{table.name}.")
            else self.named(name).take(table.images)
            for name in used
        }
        pairs = Rows(self.listing.take(table.images), self.roots, names)
        return table.images, [*map(pairs.fill, values)]

    def named(self, name: str) -> Texts:
        paths, (table, dot, column) = self.listing.keys, name.partition(".")
        if name in self.names:
            return self.names[name]
        if dot:
            return self.tables[table].texts(column, paths)
        if name == "split":
            return Texts(TextColumn.of(["", *SPLITS]), self.listing.splits + 1)
        if name == "number":
            order = np.array(sorted(range(len(paths)), key=[*map(natural_key, paths)].__getitem__), np.int64)
            parts = self.listing.source_splits()
            return Texts.of(TextColumn.of(map(str, rank_within(parts, np.argsort(order).astype(np.uint64)) + 1)))
        pieces = {
            "path": iter(paths),
            "folder": map(posixpath.dirname, paths),
            "filename": (path.rpartition("/")[2] for path in paths),
            "stem": (stem(path.rpartition("/")[2]) for path in paths),
        }
        return Texts.of(TextColumn.of(pieces[name])) if name in pieces else Texts(paths[:0], np.full(len(self), -1))

    def fill(self, value: Value) -> Texts:
        """Return a value's text for each image. Raises `SourceError` for a text that its `map` lacks."""
        texts = Texts.first_of([*map(self.fill, value.choices)]) if value.choices else self._template(value)
        if value.regex:
            texts = replace(texts.edited(partial(_found, value.regex)), sort="number")
        if value.replace:
            texts = texts.edited(partial(replaced, pairs=value.replace))
        return texts if value.map is None else self._mapped(texts, value, value.map)

    def _template(self, value: Value) -> Texts:
        fields = [token for token in value.tokens if isinstance(token, Field) and token.name]
        parts = [self.named(each.name) for each in fields]
        for number, each in enumerate(fields):
            if each.form.endswith("d"):
                parts[number] = replace(parts[number].edited(partial(_number, each.form)), sort="number")
        if len(fields) == len(value.tokens) == 1:
            return parts[0]
        codes, is_known = np.zeros(len(self), np.int64), np.ones(len(self), bool)
        firsts = np.zeros(min(1, len(self)), np.int64)
        for part in parts:
            is_known &= part.codes >= 0
            _, firsts, codes = np.unique(codes * (len(part.texts) + 1) + part.codes + 1, True, True)
        form = "".join(
            ("%s" if token.name else WILDCARDS[token.form]) if isinstance(token, Field) else token.replace("%", "%%")
            for token in value.tokens
        )
        cells = zip(*(part.take(firsts).column() for part in parts), strict=True) if parts else [()]
        return Texts(TextColumn.of(form % each for each in cells), np.where(is_known, codes, -1))

    def _mapped(self, texts: Texts, value: Value, pairs: Mapping[str, str]) -> Texts:
        """Apply a value's `map`. It allows for a spreadsheet writing 1 as 1.0, and True as TRUE."""
        lower = {old.casefold(): new for old, new in pairs.items()}
        lower = lower if len(lower) == len(pairs) else {}

        def look_up(text: str) -> str:
            plain = _number("d", text) if "." in text or "," in text else text.casefold()
            return pairs.get(composed(text), lower.get(plain, pairs.get("*", _UNKNOWN) if text else ""))

        mapped = texts.edited(look_up)
        if len(odd := np.flatnonzero(mapped.numbers(_UNKNOWN.__eq__, 0))):
            raise SourceError(
                f"{self.told(texts, int(odd[0]), value)} is not in the `map`, which has "
                f'{examples(pairs, len(pairs), 8)}; add it, or "*" for all others'
            )
        return replace(mapped.edited(lambda text: text.strip(_UNKNOWN)), sort="name")

    def told(self, texts: Texts, image: int, value: Value) -> str:
        """Return the start of a sentence about an image's text."""
        text = quoted(texts.texts[code := int(texts.codes[image])][:80])
        if texts.place:
            return f"{texts.place(code)}: {text}"
        return f"{value.where}: {text}, from {quoted(self.listing.keys[image])},"

    def splits(self, value: Value) -> Ints:
        """Return each image's split: -1 where the value is empty or `auto`, and `LEFT_OUT` where it is `none`."""
        splits, is_free = np.full(len(self), LEFT_OUT, np.int8), np.ones(len(self), bool)
        for each in value.alternatives:
            texts = self.fill(each)
            own = texts.numbers(_split_number, LEFT_OUT)
            if len(odd := np.flatnonzero(is_free & (own == len(SPLITS)))):
                raise SourceError(
                    f"{self.told(texts, int(odd[0]), each)} is not train, val, test, auto or none; correct it, or "
                    "give the split a `map`"
                )
            np.copyto(splits, own, "unsafe", where=is_free & (texts.codes >= 0))
            is_free &= ~texts.is_filled
        return splits


def _split_number(text: str) -> int:
    if (word := text.lower()) in ("", "auto", "none"):
        return LEFT_OUT if word == "none" else -1
    return split if (split := split_and_rest(text)[0]) >= 0 else len(SPLITS)


def _found(regex: re.Pattern[str], text: str) -> str:
    match = regex.search(text)
    return (match[min(1, regex.groups)] or "") if match else ""


def _number(form: str, text: str) -> str:
    return text if (number := whole_number(text)) is None else format(number, form)
