"""Finds the description that a user wrote, and applies the flags that edit any description."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pixmill.base.addresses import is_remote
from pixmill.base.display import printable, quoted
from pixmill.base.errors import SourceError, UsageError
from pixmill.settings.recipe import SPLITS
from pixmill.sources.description.parts import holders_of_roots, parts_of
from pixmill.sources.description.syntax import FILE_NAME, MAX_BYTES, Description, from_dict, from_yaml, where_is
from pixmill.sources.fs import access
from pixmill.sources.naming import YAML_SUFFIXES
from pixmill.sources.request import Request
from pixmill.sources.wildcards import expand

_YOLO = re.compile(r"""(?m)(?:^|^\{|,)["']?(?:names|nc)["']?\s*:""")
_OWN = re.compile(r"""(?m)^["']?(?:images|parts|targets)["']?\s*:""")
_STATED = (
    "image_column",
    "label_column",
    "label_columns",
    "group_column",
    "split_column",
    "header",
    "label_field",
    "label_pattern",
)


def written_parts(
    given: Mapping[Path, int], description: Mapping[Any, Any] | None, request: Request
) -> list[Description] | None:
    """Return the parts of the descriptions among the sources, or None if no source is or holds one."""
    found: list[list[Description] | None]
    if description is not None:
        found = [_placed(from_dict(description), Path(), False, request)]
    else:
        found = [_read(path, request) for path in given]
        if not any(found):
            return None
    if not all(found):
        raise UsageError("some sources have a description and others none; describe them all as `parts` of one")
    options = request.recipe.source
    flags = ["labels"] * bool(request.labels) + ["masks"] * bool(request.masks)
    if request.command.name != "append":
        flags += ["layout"] * (request.recipe.layout != "auto") + [
            name for name in _STATED if getattr(options, name) is not None
        ]
    if flags:
        flag = flags[0].replace("_", "-").replace("columns", "column")
        raise UsageError(
            f"the source has a description, which says what --{flag} would; edit that, and leave the flag out"
        )
    splits = [*given.values()] or [-1]
    return [
        _with_flags(part, split, request) for parts, split in zip(found, splits, strict=False) for part in parts or ()
    ]


def _read(path: Path, request: Request) -> list[Description] | None:
    """Return the parts of the description that a source is or holds, or None.

    An empty file counts as none, since a shell creates it before `inspect --describe` has printed anything.
    """
    is_inside = not (path.name.lower().encode(errors="replace").endswith(YAML_SUFFIXES) and access.is_file(path))
    if is_inside and access.is_folder(path):
        access.file_system(path).will_walk(access.absolute(path))
    file = path / FILE_NAME if is_inside else path
    if is_inside and not (access.is_folder(path) and access.is_file(file)):
        return None
    text = access.read_text(file, MAX_BYTES if file.name == FILE_NAME else 4 * MAX_BYTES)
    is_yolo = (
        file.name != FILE_NAME
        and not _OWN.search(text)
        and (_YOLO.search(text) or re.search(r"(?m)^(train|val|path):", text))
    )
    if is_yolo or (is_inside and not text.strip()):
        return None
    if len(text) > MAX_BYTES:
        raise SourceError(f"{printable(file)}: is larger than 1 MiB; move long lists into tables")
    return _placed(from_yaml(text, printable(file)), file.parent, is_inside, request)


def _placed(description: Description, folder: Path, is_confined: bool, request: Request) -> list[Description]:
    """Return the parts with their roots resolved. A description that was found in a folder must not lead out of it."""

    def paths(root: str) -> list[str]:
        path = Path(root) if is_remote(root) else folder / Path(root).expanduser()
        is_outside = is_confined and not Path(access.resolve(path)).is_relative_to(access.resolve(folder))
        if is_outside and not request.recipe.source.allow_outside:
            raise SourceError(
                f"{where_is(root)}: the root {quoted(root)} lies outside the source; pass "
                f"{printable(folder / FILE_NAME)} itself as SRC, or --allow-outside"
            )
        found = expand(path)
        if lost := [each for each in found if not access.kind_of(each)]:
            raise SourceError(
                f"{where_is(root)}: there is no {printable(lost[0])}; a root leads from the description's folder"
            )
        return [*map(str, found)]

    parts, seen = [], set[int]()
    for part in parts_of(description):
        for holder in holders_of_roots(part):
            holder["root"] = holder["root"] if id(holder) in seen else paths(holder["root"])[0]
            seen.add(id(holder))
        parts += [{**part, "root": root} for root in paths(part["root"])]
    return parts


def _with_flags(part: Description, split: int, request: Request) -> Description:
    options, tables = request.recipe.source, part.get("tables")
    if split >= 0:
        part = {**part, "split": SPLITS[split]}
    if isinstance(tables, dict) and all(isinstance(table, dict) for table in tables.values()):
        given = {key: value for key in ("delimiter", "encoding") if (value := getattr(options, key))}
        part = {**part, "tables": {name: {**given, **table} for name, table in tables.items()}}
    lacking = [name for name in options.keep_columns or () if name not in part.get("keep", ())]
    if lacking and part.get("format") != "dataset":
        raise UsageError(f'the source has a description; add keep: {{{lacking[0]}: "{{TABLE.{lacking[0]}}}"}} to that')
    return part


def edited_by_flags(parts: Sequence[Description], request: Request) -> list[Description]:
    """Return the parts with `--label-map` and `--mask-values` written into their targets."""
    by_id, values = request.rules.label_map, request.recipe.mask_values

    def edited(target: Any, takes_map: bool) -> Any:
        if not isinstance(target, dict):
            return target
        if by_id and takes_map:
            target = {**target, "classes": {str(number): name for number, name in by_id.items()}}
        return {**target, "values": values} if values != "auto" and target.get("kind") == "masks" else target

    def all_edited(targets: Description) -> Description:
        mapped = _first_with_classes(targets, request)
        return {name: edited(each, name == mapped) for name, each in targets.items()}

    return [
        {**part, "targets": all_edited(part["targets"])} if isinstance(part.get("targets"), dict) else part
        for part in parts
    ]


def _first_with_classes(targets: Description, request: Request) -> str | None:
    """Return the target that `--label-map` is for: the first field that has classes."""
    kinds = {name: each.get("kind") for name, each in targets.items() if isinstance(each, dict)}
    names = [name for name, kind in kinds.items() if kind not in ("values", "captions", "image")]
    stored = [name for name in request.recipe.by_field if name in names] if request.recipe.fields else []
    asked = [name for name in names if kinds[name] == request.kind]
    if (request.kind, asked) == ("multilabel", []):
        asked = [name for name in names if kinds[name] == "boxes"]
    return next(iter(stored or sorted(asked or names, key=lambda name: name != request.recipe.field_name)), None)
