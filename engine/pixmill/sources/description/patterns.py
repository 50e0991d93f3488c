"""Path patterns and templates, such as `images/{class}/*.jpg`. Matching never takes exponential time."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

MAX_FIELDS = 32
_MOST_LOOSE = 2
"""A regular expression backtracks once more for each field of open length. With more, `_search` is used."""
_TOKEN = re.compile(r"\{\{|\}\}|\{\*\}|\{([^{}]*)\}|\*\*|[*{}]|[^*{}]+")
_FORM = re.compile(r"(.*):(0?[0-9]{0,2}d|w|\*\*)")
_EXTENSION = re.compile(r"\.[A-Za-z0-9]{1,5}\Z")
DEEP, FOLDERS = "**", "**/"
_STRETCHES = {"": "[^/]+", "*": "[^/]*", "d": "[0-9]+", "w": r"[^\W_]+", DEEP: ".+", FOLDERS: "(?:[^/]+/)*"}
_LONGEST = {form: re.compile(stretch, re.DOTALL).match for form, stretch in _STRETCHES.items()}


class Field(NamedTuple):
    """`{name:form}`, or a wildcard, which has no name."""

    name: str
    form: str = ""


Token = str | Field
Names = dict[str, str]


def escape(text: str) -> str:
    """Return the pattern or template that stands for exactly this text."""
    return text.replace("{", "{{").replace("}", "}}").replace("*", "{*}")


def parse(text: str) -> list[Token]:
    """Split a pattern or template into texts and fields. Raises `ValueError`."""
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        token: Token = {"{{": "{", "}}": "}", "{*}": "*"}.get(match[0], match[0])
        if match[0] in ("{", "}", "{}"):
            raise ValueError("has a brace that encloses no name; write {{ or }} for a brace itself")
        if match[1] is not None:
            formed = _FORM.fullmatch(match[1])
            token = Field(formed[1], formed[2]) if formed else Field(match[1])
        elif match[0] in ("*", DEEP):
            token = Field("", match[0])
        if isinstance(token, str) and tokens and isinstance(tokens[-1], str):
            tokens[-1] += token
        else:
            tokens.append(token)
    if sum(isinstance(token, Field) for token in tokens) > MAX_FIELDS:
        raise ValueError(f"has over {MAX_FIELDS} names and wildcards")
    return tokens


def composed(text: str) -> str:
    """Return a text in Unicode's NFC form, since macOS stores an accent apart from its letter."""
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def plain_path(path: str) -> str:
    """Return a path with its accents composed and its extension in lower case."""
    stem, dot, extension = composed(path).rpartition(".")
    return stem + dot + (extension.lower() if dot and len(extension) <= 5 else extension)


class Matcher:
    """Matches whole texts. From left to right, each field takes as much as it can."""

    def __init__(self, tokens: Sequence[Token], is_reused: bool = True) -> None:
        self._tokens = _with_folders(tokens)
        fields = [token for token in self._tokens if isinstance(token, Field)]
        self._deep = [field.name for field in fields if field.form == FOLDERS and field.name]
        shape = "".join("/" if "/" in token else "" if isinstance(token, str) else "?" for token in self._tokens)
        loose = shape.count("?") - sum("?" in part for part in shape.split("/"))
        loose += sum(field.form in (DEEP, FOLDERS) for field in fields)
        self._regex = re.compile(_expression(self._tokens), re.DOTALL) if is_reused and loose <= _MOST_LOOSE else None

    def __call__(self, text: str) -> Names | None:
        """Return what each named field took, or None."""
        if self._regex:
            names = match.groupdict() if (match := self._regex.fullmatch(text)) else None
        else:
            names = self._search(text, 0, 0, {}, set())
        for name in self._deep if names else ():
            assert names
            names[name] = names[name].removesuffix("/")
        return names

    def _search(self, text: str, number: int, start: int, names: Names, failed: set[tuple[int, int]]) -> Names | None:
        """Match from token `number` at position `start`.

        Each token is tried once at each position, which bounds the time.
        """
        if number == len(self._tokens):
            return names if start == len(text) else None
        if (number, start) in failed:
            return None
        failed.add((number, start))
        token = self._tokens[number]
        if isinstance(token, str) or token.name in names:
            known = token if isinstance(token, str) else names[token.name]
            is_there = text.startswith(known, start)
            return self._search(text, number + 1, start + len(known), names, failed) if is_there else None
        if not (longest := _LONGEST[token.form](text, start)):
            return None
        after = next((each for each in self._tokens[number + 1 : number + 2] if isinstance(each, str)), "")
        for end in range(longest.end(), start - (token.form in ("*", FOLDERS)), -1):
            if text.startswith(after, end) and (token.form != FOLDERS or end == start or text[end - 1] == "/"):
                taken = {**names, token.name: text[start:end]} if token.name else names
                if (found := self._search(text, number + 1, end, taken, failed)) is not None:
                    return found
        return None


def _with_folders(tokens: Sequence[Token]) -> list[Token]:
    """Merge a `**` between slashes with the slash after it, so that it can match no folder at all."""
    result = [*tokens]
    for number, (token, after) in enumerate(pairwise(tokens)):
        before = tokens[number - 1] if number else "/"
        if isinstance(token, Field) and token.form == DEEP and isinstance(before, str) and isinstance(after, str):  # noqa: SIM102
            if before.endswith("/") and after.startswith("/"):
                result[number : number + 2] = token._replace(form=FOLDERS), after[1:]
    return [token for token in result if token != ""]


def _expression(tokens: Sequence[Token]) -> str:
    pieces, seen = [], {""}
    for token in tokens:
        if isinstance(token, str):
            pieces.append(re.escape(token))
        elif token.name in seen:
            pieces.append(f"(?P={token.name})" if token.name else _STRETCHES[token.form])
        else:
            pieces.append(f"(?P<{token.name}>{_STRETCHES[token.form]})")
            seen.add(token.name)
    return "".join(pieces)


class Pattern:
    """A pattern for paths. It matches each folder once, and file names only if it says anything about them.

    An extension matches in any letter case.
    """

    def __init__(self, text: str, where: str = "") -> None:
        """Parse a pattern, or raise `ValueError`. `where` is its place in the description, for messages."""
        self.text, self.where = text, where
        path = composed(text).removeprefix("./")
        tokens = parse(path + "/*" if path == DEEP or path.endswith("/**") else path + "**/*" * path.endswith("/"))
        fields = [token for token in tokens if isinstance(token, Field) and token.name]
        if odd := [field for field in fields if not field.name.isidentifier() or field.form not in _STRETCHES]:
            raise ValueError(f"has the name {{{odd[0].name}}}; use one word, such as {{class}}, {{n:d}} or {{sub:**}}")
        self.names = [*dict.fromkeys(field.name for field in fields)]
        first = parse(text.removeprefix("./"))[0] if path else ""
        self.literal = first if isinstance(first, str) and len(tokens) < 2 else None
        """The path, if the pattern has no field."""
        self.start = first.rpartition("/")[0] if isinstance(first, str) else ""
        """The folder below which all matches lie."""
        self._has_extension = bool(tokens and isinstance(tokens[-1], str) and _EXTENSION.search(tokens[-1]))
        if self._has_extension:
            tokens[-1] = plain_path(str(tokens[-1]))
        cut = max(
            (number for number, token in enumerate(tokens) if isinstance(token, str) and "/" in token), default=-1
        )
        last, slash, rest = str(tokens[cut]).rpartition("/") if cut >= 0 else ("", "", "")
        folder, name = [*tokens[: max(cut, 0)], last + slash], [rest, *tokens[cut + 1 :]]
        own = [token for token in name if isinstance(token, Field)]
        shared = {field.name for field in own} & {token.name for token in folder if isinstance(token, Field)} - {""}
        self._is_whole = bool(shared) or any(field.form == DEEP for field in own)
        self.takes_any_name = not self._is_whole and name == ["", Field("", "*")]
        self._folder, self._name = Matcher(folder), Matcher(tokens if self._is_whole else name)

    def match_folder(self, folder: str) -> Names | None:
        """Return the names that a folder's path gives, or None if no file in it can match."""
        if self._is_whole:
            return {} if composed(folder).startswith(composed(self.start)) else None
        return self._folder(composed(folder) + "/" if folder else "")

    def match_name(self, path: str) -> Names | None:
        """Return the further names that a file gives, in a folder that has matched."""
        text = path if self._is_whole else path.rpartition("/")[2]
        return self._name(plain_path(text) if self._has_extension else composed(text))

    def match(self, path: str) -> Names | None:
        if (above := self.match_folder(path.rpartition("/")[0])) is None or (own := self.match_name(path)) is None:
            return None
        return above | own


def replaced(text: str, pairs: Sequence[tuple[str, str]]) -> str:
    """Replace the last occurrence of each text in turn. Return "" if one does not occur.

    The text counts as beginning with a slash, so `/images/` also finds the first folder of a path.
    """
    is_absolute, text = text.startswith("/"), "/" + text.removeprefix("/")
    for old, new in pairs:
        before, found, after = text.rpartition(old)
        if not found:
            return ""
        text = before + new + after
    return text if is_absolute else text.removeprefix("/")
