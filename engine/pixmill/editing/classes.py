"""Renames, merges and drops classes, and works out their new ids."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pixmill.base.arrays import Bytes, Ints
from pixmill.base.display import examples, quoted
from pixmill.base.errors import UsageError
from pixmill.pipeline.appending.existing import ExistingRows
from pixmill.sources.labels import class_name
from pixmill.store.edits import Edits
from pixmill.store.manifest import Manifest
from pixmill.targets.protocol import Targets

Renumbering = Callable[[Bytes, Ints], None]
Names = str | Sequence[str]
Renames = Mapping[str, str] | Names
"""{old: new}, or words like `old=new`."""
Merges = Mapping[str, Names] | Names
"""{new: [old, ...]}, or words like `old,old=new`."""


@dataclass(frozen=True)
class ClassChange:
    """The classes before an edit, and what becomes of each."""

    before: tuple[str, ...]
    renamed: dict[str, str | None]
    """The classes that get another name, or None to be dropped."""

    @staticmethod
    def of(classes: tuple[str, ...], edits: Edits, rename: Renames, merge: Merges, drop: Names) -> ClassChange:
        """Parse and check the requested changes.

        Those that an earlier edit made are skipped, so that a command can be repeated.
        """
        present, known = set(classes), {*classes, *edits.classes}
        renames = [*_renames(rename, known)]
        renamed: dict[str, str | None] = {}
        for old, new in [*renames, *_merges(merge, known), *((name, None) for name in listed(drop))]:
            old, new = old if old in known else class_name(old), new and class_name(new.strip())
            if new == "":
                raise UsageError(f"the class {quoted(old)} would have no name; give one, or pass --drop-class")
            if old not in present and edits.classes.get(old, "") == new:
                continue
            if old not in present:
                raise UsageError(
                    f"the dataset has no class {quoted(old)}; it has {examples(classes, len(classes), 10) or 'none'}"
                )
            if renamed.setdefault(old, new) != new:
                raise UsageError(f"the class {quoted(old)} is given two fates; keep one")
        change = ClassChange(classes, {old: new for old, new in renamed.items() if old != new})
        bearers = Counter(change.names)
        for old in change.renamed.keys() & dict(renames).keys():
            if bearers[renamed[old]] > 1:
                new = quoted(renamed[old] or "")
                raise UsageError(f"--rename would give two classes the name {new}; to join them, use --merge")
        return change

    @cached_property
    def names(self) -> list[str | None]:
        """Return the new name of each old class, or None if it is dropped."""
        return [self.renamed.get(name, name) for name in self.before]

    @cached_property
    def after(self) -> tuple[str, ...]:
        """Return the classes after the edit.

        A class that others join keeps its position, and a new class that several are merged into takes that of the
        first.
        """
        staying = set(self.before) - self.renamed.keys()
        pairs = zip(self.before, self.names, strict=True)
        return (*dict.fromkeys(new for old, new in pairs if new and (old == new or new not in staying)),)

    @cached_property
    def ids(self) -> Ints:
        """Return a table from old class ids to new ones. A dropped class maps to -1, and so does -1."""
        numbers = {name: number for number, name in enumerate(self.after)}
        return np.array([*(-1 if name is None else numbers[name] for name in self.names), -1], np.int32)

    def renumbering(self, manifest: Manifest) -> Renumbering | None:
        """Return a function that rewrites the class ids in the first field's pixels, or None if no pixel changes."""
        first = next(iter(manifest.kinds))
        raster = next((layer.raster for layer in manifest.storage.fields if layer.field == first), None)
        return raster.renumbering(self.ids[:-1], self.before) if raster else None

    def targets_of(self, existing: ExistingRows, size_number: int) -> Targets:
        targets = existing.targets(size_number)
        return targets.renumbered(self.ids) if self.renamed else targets


def listed(names: Names | None) -> list[str]:
    return [names] if isinstance(names, str) else [*map(str, names or ())]


def _renames(rename: Renames, known: Collection[str]) -> Iterable[tuple[str, str]]:
    if isinstance(rename, Mapping):
        return [(str(old), str(new)) for old, new in rename.items()]
    return [_split_pair(word, known, "--rename takes OLD=NEW") for word in listed(rename)]


def _merges(merge: Merges, known: Collection[str]) -> Iterator[tuple[str, str]]:
    if isinstance(merge, Mapping):
        if any(isinstance(olds, str) for olds in merge.values()):
            raise UsageError(f'merge takes each new name with a list, as in {{"pet": ["cat", "dog"]}}; got {merge!r}')
        yield from ((old, str(new)) for new, olds in merge.items() for old in listed(olds))
    else:
        for olds, new in (_split_pair(word, known, "--merge takes OLD,OLD=NEW") for word in listed(merge)):
            yield from ((old, new) for old in ([olds] if olds in known else map(str.strip, olds.split(","))))


def _split_pair(word: str, known: Collection[str], expected: str) -> tuple[str, str]:
    """Split `OLD=NEW` into its two names. A name may itself contain an equals sign."""
    places = [place for place, sign in enumerate(word) if sign == "="]
    if not places:
        raise UsageError(f"{expected}; got {quoted(word)}")
    place = next((place for place in reversed(places) if word[:place] in known), places[0])
    return word[:place] if word[:place] in known else word[:place].strip(), word[place + 1 :]
