"""Recognises well-known datasets. Each has a file in `sources/presets`, whose first lines say how to detect it."""

import json
import posixpath
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pixmill.settings.recipe import SPLIT_NAMES
from pixmill.sources.description.patterns import Pattern, escape
from pixmill.sources.description.syntax import from_yaml
from pixmill.sources.fs.tree import with_suffix
from pixmill.sources.proposers.draft import Draft
from pixmill.sources.request import Request
from pixmill.sources.roots import Root


class Preset(NamedTuple):
    name: str
    markers: list[str]
    """Patterns of paths that it has, below its top. One that ends in a slash is a folder."""
    text: str


@cache
def presets() -> list[Preset]:
    """Load the presets. Only their first two lines are parsed, so other sources never import a YAML parser."""
    texts = (path.read_text("utf-8") for path in sorted((Path(__file__).parents[1] / "presets").glob("*.yaml")))
    heads = ((*text.split("\n", 2)[:2], text) for text in texts)
    return [Preset(name[2:].strip(), json.loads(markers.partition(":")[2]), text) for name, markers, text in heads]


def _tops(root: Root, marker: str, names: set[str]) -> set[str]:
    """Return the folders below which there is such a path. `names` are those of all folders."""
    last = posixpath.basename(marker.rstrip("/"))
    if marker.endswith("/"):
        paths = (
            ["/".join(way[: n + 1]) for way in root.tree.folders for n, name in enumerate(way) if name == last]
            if last in names
            else []
        )
    else:
        paths = [*with_suffix(root.tree.others, (last.lower().encode(),)).names]
    pattern = Pattern("{top:**}/" + marker.rstrip("/")) if paths else None
    return {found["top"] for path in paths if pattern and (found := pattern.match(path))}


def propose(root: Root, request: Request) -> Draft | None:
    """Return the draft of the preset that fits a source, unless flags say how to read it."""
    recipe, options = request.recipe, request.recipe.source
    flags = request.labels, options.label_pattern, options.target_columns, options.keep_columns, options.group_column
    if any(flags) or recipe.layout != "auto" or (request.is_older and recipe.task == "masks"):
        return None
    names = {name for folder in root.tree.folders for name in folder}
    for preset in presets():
        tops = _tops(root, preset.markers[0], names)
        for marker in preset.markers[1:]:
            tops = tops and tops & _tops(root, marker, names)
        if len(tops) == 1 and (draft := _draft(root, preset, min(tops), request)):
            return draft
    return None


def _draft(root: Root, preset: Preset, top: str, request: Request) -> Draft | None:
    """Return a preset's draft, without the splits, tables and targets whose files the download lacks."""
    keys = json.loads(json.dumps(from_yaml(preset.text, preset.name)))
    folders = root.tree.folder_paths()

    def placed(node: Any) -> Any:
        if isinstance(node, str):
            return node if node.startswith("{folder}") else posixpath.join(escape(top), node)
        return {key: placed(each) for key, each in node.items()} if isinstance(node, dict) else [*map(placed, node)]

    images = keys.pop("images")
    lists = images if isinstance(images, dict) else {"auto": images}
    patterns = [(SPLIT_NAMES.get(word, -1), placed(text)) for word, text in lists.items()]
    patterns = [
        pair for pair in patterns if any(Pattern(pair[1]).match_folder(folder) is not None for folder in folders)
    ]
    for holder in (*keys.get("tables", {}).values(), *keys.get("targets", {}).values()):
        holder |= {
            key: placed(holder[key])
            for key in ("file", "classes")
            if isinstance(holder.get(key), str) or (key == "file" and key in holder)
        }
    targets = {
        name: target
        for name, target in keys.get("targets", {}).items()
        if (request.kind in (None, target["kind"]) or name in request.recipe.by_field)
        and (not isinstance(file := target.get("file"), str) or Pattern(file).start in folders)
    }
    first, *others = targets or [""]
    if others and targets[first]["kind"] == "class" and not request.recipe.fields:  # It is known for its classes.
        kinds = " or ".join(targets.pop(name)["kind"] for name in others)
        request.report.notes.append(f"{preset.name}: only its classes are read; --task {kinds} reads the rest instead")
    if not patterns or not (targets or (request.kind in (None, "class") and "targets" not in keys)):
        return None
    keys |= {
        "targets": targets,
        "exclude": placed(keys.get("exclude", [])),
        "strip": posixpath.join(top, keys.get("strip", "")),
    }
    request.report.notes += [f"{preset.name}: {note}" for note in [keys.pop("note", "")] if note]
    reason = f"has {' and '.join(keys.pop('marker'))}"
    return Draft(root, preset.name, reason, patterns, {**keys, "strip": keys["strip"].strip("/")}, is_whole=True)
