"""Reads `--coarse-map`, which gives each class a coarse class."""

import csv
import io
import json
import os
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.display import counted, examples, natural_key, printable, quoted
from pixmill.base.errors import SourceError
from pixmill.sources.fs.access import read_text
from pixmill.sources.labels import class_name

CoarseMap = str | os.PathLike[str] | Mapping[str, str] | Mapping[str, Sequence[str]]

_MAX_BYTES = 16 << 20
_ADVICE = "give a line `class,coarse class` for each class"


def read_coarse_map(value: CoarseMap, classes: Sequence[str]) -> tuple[tuple[str, ...], Ints]:
    """Return the coarse classes in natural order, and each class's coarse id. One more entry maps -1 to itself.

    A map is `{class: coarse}` or `{coarse: [classes]}`, also as JSON, or a table with a column for each of the two.
    What it says of other classes, a header included, is left aside.
    """
    wanted = [_clean(name) for name in classes]
    where = "the coarse map" if isinstance(value, Mapping) else printable(value)
    if isinstance(value, Mapping):
        pairs = _from_mapping(value, where)
    elif (text := read_text(Path(value).expanduser(), _MAX_BYTES).strip()).startswith("{") or where.endswith(".json"):
        try:
            pairs = _from_mapping(json.loads(text, object_pairs_hook=_Pairs), where)
        except (ValueError, RecursionError) as error:
            raise SourceError(f"{where}: is not valid JSON ({error}); fix it, or {_ADVICE}") from None
    else:
        pairs = _from_table(text, set(wanted), where)
    chosen, known = dict[str, str](), set(wanted)
    for fine, coarse in pairs:
        if fine in known and coarse and chosen.setdefault(fine, coarse) != coarse:
            raise SourceError(f"{where}: puts {quoted(fine)} in {quoted(chosen[fine])} and {quoted(coarse)}; keep one")
    if missing := [name for name in wanted if name not in chosen]:
        raise SourceError(
            f"{where}: has no coarse class for {counted(len(missing), 'class', 'classes')}: "
            f"{examples(missing, len(missing))}; {_ADVICE}"
        )
    names = tuple(sorted(set(chosen.values()), key=natural_key))
    spellings: dict[str, str] = {}
    for name in names:
        other = spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if other != name:
            raise SourceError(f"{where}: has both {quoted(other)} and {quoted(name)}; spell them alike, or rename one")
    ids = {name: number for number, name in enumerate(names)}
    return names, np.array([*(ids[chosen[name]] for name in wanted), -1], np.int64)


class _Pairs(tuple[tuple[str, object], ...]):
    """A JSON object that keeps a repeated key, so that it can be reported."""

    def items(self) -> Iterable[tuple[str, object]]:
        return self


def _clean(name: object) -> str:
    return class_name(str(name)).strip()


def _from_mapping(stored: object, where: str) -> list[tuple[str, str]]:
    if not isinstance(stored, Mapping | _Pairs):
        raise SourceError(f'{where}: is not a JSON object; write {{"class": "coarse class"}} for each class')
    pairs = []
    for key, value in stored.items():
        if isinstance(value, str | int):
            pairs.append((_clean(key), _clean(value)))
        elif isinstance(value, list | tuple | set) and all(isinstance(name, str | int) for name in value):
            pairs += [(_clean(name), _clean(key)) for name in value]
        else:
            raise SourceError(f"{where}: {quoted(str(key))} has neither a name nor a list of names; give it one")
    return pairs


def _from_table(text: str, wanted: set[str], where: str) -> list[tuple[str, str]]:
    """Return the (class, coarse class) pairs of a table, by the delimiter and column that match most classes."""
    readings = []
    for delimiter in ",;\t| ":
        try:
            lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = [cells for line in lines if (cells := [cell for cell in map(_clean, line) if cell])]
        except csv.Error:
            continue
        for step in (1, -1):
            own = [cells[::step] for cells in rows if len(cells) > 1 and cells[::step][0] in wanted]
            readings.append(own)
    best = max(readings, key=lambda own: len({cells[0] for cells in own}), default=[])
    if wide := next((cells for cells in best if len(cells) > 2), None):
        raise SourceError(f"{where}: the line of {quoted(wide[0])} has {len(wide)} columns, not 2; {_ADVICE}")
    return [(fine, coarse) for fine, coarse in best]
