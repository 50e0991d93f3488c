"""Turns labels, as a source spells them, into class ids."""

import re
import unicodedata
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from pixmill.base.arrays import Ints
from pixmill.base.display import examples, natural_key, quoted
from pixmill.base.errors import SourceError
from pixmill.base.text import folded
from pixmill.settings.command import AmbiguityError
from pixmill.sources.listing import ClassOrder

MAX_LABEL = 65_535
MAX_CLASSES = 1_000_000
SEVERAL = {"for several tags an image": {"task": "multilabel"}}

_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,30}(?:\.[0-9]{0,30}|,0{1,2})?|\.[0-9]{1,30})(?:[eE][-+][0-9]{1,2})?")
_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+|[0-9.,]+ ?%")
_NOTHING = frozenset(["na", "n/a", "nan", "null", "none", "<na>", "?", "-", "–", "—", "\\n"])
_SHEET_ERROR = re.compile(r"#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")
_SYNSET_BOXES = re.compile(r"(n[0-9]{8})(?: [0-9]+){4}(?: \1(?: [0-9]+){4})*")
"""Kaggle's ImageNet tables give the class once for each box."""


@dataclass(frozen=True)
class Labelling:
    """A list of classes, and the class id of each row."""

    classes: tuple[str, ...]
    order: ClassOrder
    ids: Ints
    """Each row's index into `classes`, or -1."""


@dataclass(frozen=True)
class LabelRules:
    label_map: Mapping[int, str] | None = None
    classes: Sequence[str] | None = None
    """The classes of `--classes`. A label that is among them is a name, whatever it looks like."""


def class_name(text: str) -> str:
    """Return a name in Unicode's NFC form, since macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", text)


def whole_number(text: str) -> int | None:
    """Parse an integer such as `3`, `003` or a spreadsheet's `3.0`. Return None for any other text."""
    text = folded(text)
    if _NUMBER.fullmatch(text) and (value := Decimal(text.replace(",", "."))) == value.to_integral_value():
        return int(value)
    return None


def numbered_classes(highest: int) -> tuple[str, ...]:
    return tuple(map(str, range(highest + 1)))


def unique_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Add its id to each repeated class name. ImageNet has two classes called "crane"."""
    classes: dict[str, None] = {}
    for number, name in enumerate(names):
        classes[f"{name} ({number})" if name in classes else name] = None
    return tuple(classes)


def read_labels(
    cells: Iterable[str], where: Callable[[int], str], rules: LabelRules, warnings: list[str], are_tags: bool = False
) -> Labelling:
    """Assign a class id to each cell.

    `where` describes a cell for messages, as by its file and line. `are_tags` says that the labels were split already,
    so each is one name.
    """
    codes, rows = dict[str, int](), array("i")
    for cell in cells:
        rows.append(codes.setdefault(cell, len(codes)))
        if len(codes) > MAX_CLASSES:
            raise SourceError(f"{where(len(rows) - 1)}: over {MAX_CLASSES:,} labels; check --label-column")
    texts = [*map(tidy, codes)]

    def place(text: str) -> str:
        return f"{where(rows.index(texts.index(text)))}: the label {quoted(text[:80])}"

    names, classes, order = _Meanings([*filter(None, dict.fromkeys(texts))], rules, place, warnings).find(are_tags)
    ids = {name: number for number, name in enumerate(classes)}
    table = np.array([ids[names[text]] if text in names else -1 for text in texts], np.int32)
    return Labelling(classes, order, table[np.frombuffer(rows, np.intc)])


def tidy(text: str) -> str:
    text = class_name(" ".join(text.replace("\u200b", "").split()))
    match = _SYNSET_BOXES.fullmatch(text)
    return match[1] if match else text


_Found = tuple[dict[str, str], tuple[str, ...], ClassOrder]
"""The class of each label that has one, all classes in id order, and what fixes that order."""


class _Meanings:
    """Decides whether a column's labels are names or ids, and raises for those that cannot be classes."""

    def __init__(self, texts: list[str], rules: LabelRules, place: Callable[[str], str], warnings: list[str]) -> None:
        self._texts, self._rules, self._place, self._warnings = texts, rules, place, warnings
        self._known = set(rules.classes or ())
        self._numbers = {text: value for text in texts if (value := whole_number(text)) is not None}

    def find(self, are_tags: bool) -> _Found:
        unknown = [text for text in self._texts if text not in self._known]
        words = [text for text in self._texts if text not in self._numbers and text.casefold() not in _NOTHING]
        is_numeric = all(_NUMBER.fullmatch(text) or _DECIMAL_COMMA.fullmatch(text) for text in words)
        for text in unknown:
            if _SHEET_ERROR.fullmatch(text):
                raise SourceError(f"{self._place(text)} is a spreadsheet's error; fix the cell, or empty it")
            if is_numeric and text not in self._numbers and text.casefold() not in _NOTHING:
                raise AmbiguityError(
                    f"{self._place(text)} is not a whole number, so it is a fractional target and no class; "
                    "pass --task values, choose another --label-column, or list such names in --classes",
                    {"for numbers": {"task": "values"}},
                )
        has_decimal_commas = all(text in self._numbers for text in unknown if "," in text)
        if not are_tags:
            self._refuse_several([text for text in unknown if not (has_decimal_commas and text in self._numbers)])
        if self._numbers and self._rules.label_map:
            return self._mapped(self._rules.label_map, words)
        if self._numbers and not words and not self._known:
            return self._numbered()
        if words and not self._known and len(self._numbers) > len(words):
            raise SourceError(
                f"{self._place(words[0])} stands among integer labels; fix it, or list all classes in --classes"
            )
        return self._named(bool(words))

    def _refuse_several(self, texts: Collection[str]) -> None:
        alone = set(self._texts)
        parts = {text: re.split(r"\s*[,;|/+&]\s*|\s+", text) for text in texts}
        tags = {part for split in parts.values() for part in split}
        # Tags come in more combinations than there are tags, and in varying numbers. The words of names do not.
        are_tags = len(parts) > len(tags) and len({len(split) for split in parts.values()}) > 1
        for text, split in parts.items():
            is_list = text[0] + text[-1] in ("[]", "{}", "()") or "|" in text or ";" in text
            is_list |= "," in text and not alone.isdisjoint(map(str.strip, text.split(",")))
            if is_list or (len(split) > 1 and (are_tags or all(p in alone or _NUMBER.fullmatch(p) for p in split))):
                raise AmbiguityError(
                    f"{self._place(text)} holds several labels, as multi-label targets do; pass --task multilabel, "
                    "choose another --label-column, or, if it is one name, list it in --classes",
                    SEVERAL,
                )

    def _numbered(self) -> _Found:
        if set(self._numbers.values()) == {-1, 1}:
            text = min(self._numbers, key=self._numbers.__getitem__)
            raise SourceError(f"{self._place(text)} may be a class or mean no label; name -1 and 1 in --label-map")
        for text, value in self._numbers.items():
            if not -1 <= value <= MAX_LABEL:
                raise SourceError(
                    f"{self._place(text)} is outside 0 to {MAX_LABEL:,}, so it cannot be its own class id; "
                    "name the numbers in --label-map, or list them in --classes"
                )
        names = {text: str(value) for text, value in self._numbers.items() if value >= 0}
        return names, numbered_classes(max(self._numbers.values())), "number"

    def _mapped(self, label_map: Mapping[int, str], words: list[str]) -> _Found:
        for text, value in self._numbers.items():
            if value not in label_map and value != -1:
                raise SourceError(
                    f"{self._place(text)} is not in --label-map, whose ids run from {min(label_map)} to "
                    f"{max(label_map)}; check that the two belong together"
                )
        names = {text: label_map[value] for text, value in self._numbers.items() if value in label_map}
        classes = [*dict.fromkeys([*(label_map[value] for value in sorted(label_map)), *words])]
        names.update(zip(words, words, strict=True))
        if sorted(label_map) == list(range(len(classes))):
            return names, tuple(classes), "own"
        return names, tuple(sorted(classes, key=natural_key)), "name"

    def _named(self, has_words: bool) -> _Found:
        known = {name.casefold(): name for name in self._known}
        known.update({str(value): name for name in self._known if (value := whole_number(name)) is not None})
        names: dict[str, str] = {}
        spellings: dict[str, str] = {}
        for text in self._texts:
            plain = str(self._numbers[text]) if text in self._numbers and (known or not has_words) else text
            if text in self._known or plain.casefold() in known:
                names[text] = text if text in self._known else known[plain.casefold()]
            elif has_words or (text in self._numbers and plain != "-1"):
                names[text] = plain
                if (other := spellings.setdefault(folded(plain).rstrip("."), plain)) != plain:
                    raise SourceError(
                        f"{self._place(text)} differs from {quoted(other)} only in letter case, width or a full stop; "
                        "spell them alike, or list the true classes in --classes"
                    )
        if self._numbers and not has_words and not self._known & set(names.values()):
            raise SourceError(
                f"{self._place(next(iter(self._numbers)))} is a number, but --classes holds names, and numbering may "
                "start at 0 or 1; give each number its name in --label-map"
            )
        doubtful = [t for t in names if t not in self._known and (t.casefold() in _NOTHING or t in self._numbers)]
        if doubtful and has_words:
            self._warnings.append(
                f"{self._place(doubtful[0])} stands among names, so it is read as a class name"
                + (f", like {examples(doubtful[1:], len(doubtful) - 1)}" if doubtful[1:] else "")
            )
        return names, tuple(sorted(set(names.values()), key=natural_key)), "name"
