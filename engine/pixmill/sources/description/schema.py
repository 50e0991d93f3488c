"""Validates and parses the keys of a description. Each error names its line."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pixmill.base.deep import DTYPES
from pixmill.base.display import quoted
from pixmill.base.errors import SourceError
from pixmill.settings.recipe import MASK_VALUES, SPLIT_NAMES, SPLITS, TASK_NAMES
from pixmill.sources.description import patterns
from pixmill.sources.description.parts import KEYS
from pixmill.sources.description.patterns import Field, Pattern, Token
from pixmill.sources.description.syntax import Description, where_is

BUILT_IN = ("path", "folder", "filename", "stem", "number", "split")
OWN_ROWS = "row"
"""The table of a container's own columns."""
WITH_COLUMNS = ("parquet", "arrow", "webdataset")
WITH_LABELS = ("cifar", "dataset")
SIDECARS = ("yolo", "yolo-pose", "voc", "kitti", "labelme", "createml-each")
DOCUMENTS = ("coco", "cvat", "label-studio", "fiftyone", "createml", "keras", "csv")
CORNERS = ("xyxy", "xywh", "cxcywh")
OBJECT_KEYS = {"instances": "segmentation", "keypoints": "keypoints"}
"""The kinds that give each object a box and a shape, with the shape's key in a COCO annotation."""
COCO_KEYS = {"masks": "segmentation", **OBJECT_KEYS}
_FORMATS = {
    **dict.fromkeys(OBJECT_KEYS, ("coco", "yolo", "yolo-pose")),
    "class": ("names", "one-hot"),
    "multilabel": (*SIDECARS, *DOCUMENTS),
    "values": (),
    "captions": ("text", "lines"),
    "boxes": (*SIDECARS, *DOCUMENTS, *CORNERS),
    "masks": ("coco", "yolo", "yolo-pose", "labelme", "rle", "rle-rows"),
}
"""A kind that is not listed has one format, which needs no name."""
IN_IMAGES = ("masks", "image")
"""The kinds whose `file` is an image, unless a `format` says otherwise."""
_VALUE_KEYS = ("from", "regex", "replace", "map")
_TABLE_KEYS = ("root", "file", "columns", "skip", "delimiter", "encoding", "match", "image", "folder", "missing")
_TARGET_KEYS = (
    *("kind", "format", "root", "file", *_VALUE_KEYS, "class", "classes", "missing"),
    *("values", "ignore", "resize", "relative", "columns", "delimiter", "encoding", "dtype", "channels"),
    *("kpt_shape", "flip_idx"),
)
_MISSING = ("reject", "skip", "keep", "background")
_MOST_REPEATS = 6


@dataclass(frozen=True)
class Value:
    """A template, or the first non-empty of some values, with the `regex`, `replace` and `map` to apply to it."""

    where: str
    tokens: Sequence[Token] = ()
    choices: Sequence[Value] = ()
    regex: re.Pattern[str] | None = None
    replace: Sequence[tuple[str, str]] = ()
    map: Mapping[str, str] | None = None
    text: str = ""

    def names(self) -> Iterator[str]:
        yield from (token.name for token in self.tokens if isinstance(token, Field) and token.name)
        for choice in self.choices:
            yield from choice.names()

    @property
    def is_edited(self) -> bool:
        return bool(self.regex or self.replace or self.map is not None)

    @property
    def alternatives(self) -> Sequence[Value]:
        return self.choices if self.choices and not self.is_edited else [self]

    @property
    def name(self) -> str:
        """The name, if the value is just `{name}`."""
        (token, *others) = self.tokens or [""]
        return token.name if isinstance(token, Field) and not token.form and not others else ""


@dataclass(frozen=True)
class TableSpec:
    """One entry of a description's `tables`, parsed."""

    where: str
    root: str | None
    files: Sequence[tuple[int, Pattern]]
    """Each pattern with the split that it is listed under, or -1."""
    columns: tuple[str, ...] = ()
    skip: int = 0
    delimiter: str | None = None
    encoding: str | None = None
    match: Mapping[str, Value] = field(default_factory=dict)
    image: str = ""
    folder: str = ""
    missing: Mapping[int, str] = field(default_factory=dict)


@dataclass(frozen=True)
class TargetSpec:
    """One entry of a description's `targets`, parsed."""

    name: str
    where: str
    kind: str
    format: str = ""
    values: Sequence[Value] = ()
    """The values of `from`: alternatives for a class, and otherwise columns."""
    root: str | None = None
    files: Mapping[str, Value] = field(default_factory=dict)
    """The file templates, keyed by the class that each shows. A single template has the key ""."""
    label: Value | None = None
    classes: str | tuple[str, ...] | Mapping[int, str] | None = None
    missing: Mapping[int, str] = field(default_factory=dict)
    """What to do with an image that lacks the target, by split. The default is "reject"."""
    mask_values: str = "auto"
    ignore: tuple[int, ...] = ()
    resize: bool = False
    relative: bool = False
    options: Mapping[str, str] = field(default_factory=dict)
    """How a CSV of boxes is read: the fields of `SourceOptions`."""
    dtype: str = ""
    channels: int = 0
    """The dtype and channels of paired images. By default their files decide."""
    kpt_shape: tuple[int, ...] = ()
    flip_idx: tuple[int, ...] = ()
    """These two describe keypoints, as in YOLO's data.yaml."""

    @property
    def is_in_images(self) -> bool:
        return bool(self.files) and self.kind in IN_IMAGES and not self.format

    def names(self) -> Iterator[str]:
        for value in (*self.values, *self.files.values(), *filter(None, [self.label])):
            yield from value.names()


@dataclass(frozen=True)
class PartSpec:
    """One part of a description, parsed."""

    where: str
    format: str
    column: str
    images: Sequence[tuple[int, Pattern]]
    exclude: Sequence[Pattern]
    strip: str
    key: Value | None
    tables: Mapping[str, TableSpec]
    split: Value | None
    group: Value | None
    targets: Sequence[TargetSpec]
    keep: Mapping[str, Value]

    def names(self) -> list[str]:
        """Return every name that its templates use."""
        joins = [value for table in self.tables.values() for value in table.match.values()]
        values = filter(None, [self.key, self.split, self.group, *self.keep.values(), *joins])
        users: list[Value | TargetSpec] = [*values, *self.targets]
        return [name for each in users for name in each.names()]


def parse_part(part: Description, more_names: Collection[str] = ()) -> PartSpec:
    """Validate and parse one part. `more_names` are the names that the patterns of other parts give."""
    _check_keys(part, (*KEYS, "parts"), "a description")
    form = _choice(part, "format", (*WITH_COLUMNS, *WITH_LABELS))
    if "images" not in part and not form:
        _refuse(part, 'a description needs `images`, such as images: "{class}/*.jpg"')
    images = _by_split(part.get("images", "**"))
    known = {*BUILT_IN, *more_names, *(name for _, pattern in images for name in pattern.names)}
    known |= {f"{OWN_ROWS}."} if form in WITH_COLUMNS else {"class"} if form else set()
    tables = {}
    for name, node in _map(part, "tables").items():
        if not name.isidentifier() or f"{name}." in known:
            _refuse(name, f"{quoted(name)} cannot name a table; use another word")
        tables[name] = parse_table(node, known, name)
        known.add(f"{name}.")
    key, split, group = (parse_value(part[key], known) if key in part else None for key in ("key", "split", "group"))
    return PartSpec(
        where=where_is(part.get("images", part)),
        format=form,
        column=_text(part, "column"),
        images=images,
        exclude=[*map(_pattern, _list(part.get("exclude") or []))],
        strip=_text(part, "strip").strip("/"),
        key=key,
        tables=tables,
        split=split,
        group=group,
        targets=[parse_target(name, node, known) for name, node in _map(part, "targets").items()],
        keep={name: parse_value(node, known) for name, node in _map(part, "keep").items()},
    )


def parse_value(node: Any, known: Collection[str] | None = None, is_path: bool = False) -> Value:
    """Parse a template, a list of values, or a map with `from`.

    `known` has the names that may be used, and those of tables with a dot. Only in a path is `*` a wildcard.
    """
    where = where_is(node)
    if isinstance(node, list):
        return Value(where, choices=[parse_value(item, known, is_path) for item in node or [""]])
    if isinstance(node, dict):
        _check_keys(node, _VALUE_KEYS, "a value")
        if "from" not in node:
            _refuse(node, "a value needs `from`")
        regex = _regex(node["regex"]) if _text(node, "regex") else None
        pairs = [(old, new) for old, new in _texts(node, "replace").items() if old]
        mapped = {patterns.composed(old): new for old, new in _texts(node, "map").items()} if "map" in node else None
        return Value(where, (), [parse_value(node["from"], known, is_path)], regex, pairs, mapped)
    try:
        tokens = patterns.parse(node)
    except ValueError as error:
        _refuse(node, f"{quoted(node)} {error}")
    tokens = [each.form if isinstance(each, Field) and not each.name and not is_path else each for each in tokens]
    value = Value(where, tokens, text=node)
    for name in value.names():
        if known is not None and "".join(name.partition(".")[:2]) not in known:
            names = ", ".join(f"{{{each}{'column' * each.endswith('.')}}}" for each in sorted(known))
            _refuse(node, f"no pattern or earlier table gives {quoted('{' + name + '}')}; there are {names}")
    return value


def parse_table(node: Any, known: Collection[str] | None = None, name: str = "") -> TableSpec:
    _check_keys(node, _TABLE_KEYS, "a table", name)
    if "file" not in node or sum(bool(node.get(key)) for key in ("match", "image", "folder")) != 1:
        _refuse(name or node, "a table needs `file`, and one of `match`, `image` and `folder` to join it")
    if not all(isinstance(column, str) for column in _list(node.get("columns", []))):
        _refuse(node["columns"], "`columns` is a list of names")
    return TableSpec(
        where=where_is(node["file"]),
        root=_text(node, "root") or None,
        files=_by_split(node["file"]),
        columns=tuple(_list(node.get("columns", []))),
        skip=_whole(node.get("skip", "0")),
        delimiter=_text(node, "delimiter") or None,
        encoding=_text(node, "encoding") or None,
        match={column: parse_value(value, known) for column, value in _map(node, "match").items()},
        image=_text(node, "image"),
        folder=_text(node, "folder"),
        missing=_missing(node),
    )


def parse_target(name: str, node: Any, known: Collection[str] | None = None) -> TargetSpec:
    _check_keys(node, _TARGET_KEYS, "a target", name)
    if not (kind := _choice(node, "kind", TASK_NAMES)) or ("from" in node) == ("file" in node):
        _refuse(name, f"a target needs a `kind` ({', '.join(TASK_NAMES)}), and either `from` or `file`")
    form = _choice(node, "format", _FORMATS.get(kind, ()))
    needs_file = form in (*SIDECARS, *DOCUMENTS) or (kind in IN_IMAGES and not form)
    if (needs_file and "from" in node) or ("file" in node and form.startswith((*CORNERS, "rle", "one-hot"))):
        _refuse(name, f"this target is read from {'a `file`' if needs_file else 'the cells that `from` names'}")
    if kind in ("boxes", *OBJECT_KEYS) and not form:
        _refuse(name, f"{kind} need a `format`: {', '.join(_FORMATS[kind])}")
    if kind == "image" and {*_missing(node).values()} & {"keep", "background"}:
        _refuse(name, "nothing can stand in for a paired picture, so `missing` is reject or skip")
    edits = {key: node[key] for key in _VALUE_KEYS[1:] if key in node}

    def edited(item: Any, is_path: bool = False) -> Value:
        return parse_value({"from": item, **edits} if edits else item, known, is_path)

    files = node.get("file", {})
    is_by_class = kind == "masks" and isinstance(files, dict) and "from" not in files and all(files.values())
    files = {"": files} if "file" in node and not is_by_class else files
    columns = _texts(node, "columns")
    _check_keys(columns, ("image", "label", "split"), "`columns`")
    options = {f"{role}_column": column for role, column in columns.items()}
    return TargetSpec(
        name=name,
        where=where_is(name),
        kind=kind,
        format=form,
        values=[*map(edited, _list(node.get("from", [])))],
        root=_text(node, "root") or None,
        files={own: edited(each, is_path=True) for own, each in files.items()},
        label=parse_value(node["class"], known) if "class" in node else None,
        classes=_classes(node.get("classes")),
        missing=_missing(node),
        mask_values=_choice(node, "values", MASK_VALUES) or "auto",
        ignore=tuple(map(_whole, _list(node.get("ignore", [])))),
        kpt_shape=tuple(map(_whole, _list(node.get("kpt_shape", [])))),
        flip_idx=tuple(map(_whole, _list(node.get("flip_idx", [])))),
        resize=_choice(node, "resize", ("true", "false")) == "true",
        relative=_choice(node, "relative", ("true", "false")) == "true",
        dtype=_choice(node, "dtype", DTYPES),
        channels=max(0, _whole(node.get("channels", "0"))),
        options=options | {key: _text(node, key) for key in ("delimiter", "encoding") if key in node},
    )


def _refuse(node: object, cause: str) -> NoReturn:
    raise SourceError(f"{where_is(node)}: {cause}")


def _check_keys(node: Any, allowed: Sequence[str], noun: str, place: object = None) -> None:
    if not isinstance(node, dict):
        _refuse(place or node, f"{noun} is a map with the keys {', '.join(allowed)}")
    for key, value in node.items():
        if key not in allowed:
            from difflib import get_close_matches

            hint = "".join(f" (did you mean `{each}`?)" for each in get_close_matches(key, allowed, 1))
            hint = " (a template needs quotes around it)" if value == "" and len(node) == 1 else hint
            _refuse(key, f"{noun} has no key {quoted(key)}{hint}; its keys are {', '.join(allowed)}")


def _list(node: Any) -> list[Any]:
    return node if isinstance(node, list) else [node]


def _text(node: Description, key: str) -> str:
    if not isinstance(text := node.get(key, ""), str):
        _refuse(text or node, f"`{key}` is one text; put quotes around it")
    return text


def _map(node: Description, key: str) -> Description:
    if not isinstance(pairs := node.get(key) or {}, dict):
        _refuse(pairs, f"`{key}` is a map, as in {key}: {{name: ...}}")
    return pairs


def _texts(node: Description, key: str) -> dict[str, str]:
    return {name: _text(node[key], name) for name in _map(node, key)}


def _choice(node: Description, key: str, choices: Collection[str]) -> str:
    if (text := _text(node, key).lower()) and text not in choices:
        _refuse(node[key], f"`{key}` is {', '.join(choices) or 'not used here'}; got {quoted(node[key])}")
    return text


def _whole(node: Any) -> int:
    if not isinstance(node, str) or not re.fullmatch("-?[0-9]{1,9}", node):
        _refuse(node, f"expected a whole number; got {quoted(str(node))}")
    return int(node)


def _pattern(node: Any) -> Pattern:
    if not isinstance(node, str) or not node:
        _refuse(node, "expected a pattern of paths, in quotes")
    try:
        return Pattern(node, where_is(node))
    except ValueError as error:
        _refuse(node, f"{quoted(node)} {error}")


def _split(word: str) -> int:
    if word.lower() not in (*SPLIT_NAMES, "auto"):
        _refuse(word, f"{quoted(word)} is not {', '.join(SPLITS)} or auto; a pattern needs quotes around it")
    return SPLIT_NAMES.get(word.lower(), -1)


def _by_split(node: Any) -> list[tuple[int, Pattern]]:
    """Parse a pattern, a list of them, or a map from splits to either."""
    lists = node if isinstance(node, dict) and node else {"auto": node}
    return [(_split(word), _pattern(item)) for word, items in lists.items() for item in _list(items) or [""]]


def _missing(node: Description) -> dict[int, str]:
    if isinstance(words := node.get("missing"), dict):
        return {_split(split): _choice(words, split, _MISSING) for split in words}
    word = _choice(node, "missing", _MISSING)
    return dict.fromkeys(range(-1, len(SPLITS)), word) if word else {}


def _classes(node: Any) -> str | tuple[str, ...] | dict[int, str] | None:
    if isinstance(node, dict):
        return {_whole(number): patterns.composed(_text(node, number)) for number in node}
    if isinstance(node, list):
        if not all(isinstance(name, str) and name for name in node) or len(set(node)) < len(node):
            _refuse(node, "`classes` lists each name once")
        return tuple(map(patterns.composed, node))
    return node or None


def _regex(text: str) -> re.Pattern[str]:
    """Compile a `regex`. One from a file is untrusted, so forms that can backtrack exponentially are refused."""
    try:
        regex = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        _refuse(text, f"{quoted(text)} is not a regular expression ({error})")
    bare = re.sub(r"\\[^1-9]|\[\^?\]?(?:\\.|[^]\\])*\]", "x", text, flags=re.DOTALL).replace("(?", "(")
    repeats, options = len(re.findall(r"[*+{]", bare)), bare.count("?") + len(re.findall(r"\|[^()]*\)", bare))
    is_risky = (
        re.search(r"\)[*+{]|\\[1-9]|\(P=|\(#", bare) or regex.flags & re.VERBOSE or re.search(r"\([a-z]*x[a-z]*:", bare)
    )
    if hasattr(text, "where") and (is_risky or repeats > _MOST_REPEATS or options > 2 * _MOST_REPEATS):
        _refuse(text, f"a `regex` may have {_MOST_REPEATS} repeats, and none of a group, since it could take for ever")
    return regex
