"""A part of a description while it is being proposed, and helpers that write patterns for given folders and files."""

import re
import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pixmill.base.arrays import Mask
from pixmill.base.display import natural_key
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.settings.recipe import SPLITS
from pixmill.sources.description.patterns import Pattern, escape
from pixmill.sources.description.schema import PartSpec, parse_part
from pixmill.sources.description.syntax import Description
from pixmill.sources.fs.tree import Folder, Tree
from pixmill.sources.interpreter.parts import joined_rows, parse_parts, select_rows
from pixmill.sources.interpreter.rows import Rows
from pixmill.sources.interpreter.selection import Paths
from pixmill.sources.labels import Labelling, class_name
from pixmill.sources.report import ScanReport
from pixmill.sources.request import Request
from pixmill.sources.roots import Root

CLASS, DEEP_CLASS = "{class}", "{class:**}"
PLAIN_NAMES = ("label", "mask", "tags")
"""What proposers call a target that has no name of its own. A lone one is named after its kind instead."""
_MOST_SPELT = 3
"""More sibling folders than these are written as a wildcard, where that is exact."""


@dataclass
class Draft:
    """One part of a description while it is being proposed, with what later proposers need to know."""

    root: Root
    reader: str
    reason: str
    """It continues a sentence about the source: "has a data.yaml"."""
    images: list[tuple[int, str]]
    """Each pattern with its split, or -1."""
    keys: Description = field(default_factory=dict)
    """The part's other keys."""
    is_plain: bool = False
    """Whether tables may give it labels."""
    used: set[str] = field(default_factory=set)
    """The files that the description uses."""
    lists: Sequence[tuple[str, int]] = ()
    """The files that its format takes splits from, each with its split. The first that names an image counts."""
    has_own_lists: bool = False
    """Whether the source itself names those files."""
    fallback: Mapping[str, Flags] = field(default_factory=dict)
    """The alternatives to offer if it cannot be read."""
    is_whole: bool = False
    """Whether it comes from a preset, to which nothing is added."""
    is_unasked: bool = True
    """Whether its boxes or masks were only found, so that it may as well be a classification set."""
    paired: int = sys.maxsize
    """The number of images that have a label file."""

    @property
    def target(self) -> Description:
        return next(iter(self.keys.get("targets", {}).values()), {})

    def part(self) -> Description:
        images = {} if self.images == [(-1, "**")] and "format" in self.keys else {"images": by_split(self.images)}
        keys = {key: value for key, value in self.keys.items() if value}
        if len(targets := keys.get("targets", {})) == 1 and next(iter(targets)) in PLAIN_NAMES:
            keys["targets"] = {self.target["kind"]: self.target}
        return {"root": str(self.root.path), **images, **keys}


def by_split(patterns: Sequence[tuple[int, str]]) -> Any:
    """Write patterns as one, as a list, or as a map from splits."""
    lists = defaultdict[str, list[str]](list)
    for split, pattern in dict.fromkeys(patterns):
        lists[word_of(split)].append(pattern)
    written = {word: one_or_all(own) for word, own in lists.items()}
    return written["auto"] if [*written] == ["auto"] else written


def word_of(split: int) -> str:
    return SPLITS[split] if split >= 0 else "auto"


def one_or_all(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else [*items]


def quietly(request: Request) -> Request:
    """Return a request whose notes and warnings are discarded."""
    return replace(request, report=ScanReport())


def rows_of(drafts: Sequence[Draft], request: Request) -> Rows:
    """Return the images that some drafts select, as the interpreter finds them."""
    wanted = ("root", "format", "column", "images", "exclude")
    parts = parse_parts(
        [{key: value for key, value in each.part().items() if key in wanted} for each in drafts], request
    )
    return select_rows(parts, [*dict.fromkeys(draft.root for draft in drafts)], quietly(request))


def try_on(rows: Rows, keys: Description, request: Request) -> tuple[Rows, PartSpec]:
    """Parse a piece of a description, and return the rows with its tables joined, and the parsed piece."""
    spec = parse_part({"images": "**", **keys}, ["class"])
    return joined_rows(rows, spec, quietly(request)), spec


def folder_labels(rows: Rows) -> Labelling:
    """Return the classes that the patterns give the images."""
    texts = rows.named("class").edited(class_name)
    classes = sorted({*texts.texts[np.unique(texts.codes[texts.is_filled])]}, key=natural_key)
    ids = {name: number for number, name in enumerate(classes)}
    return Labelling((*classes,), "name", texts.numbers(lambda name: ids.get(name, -1), -1))


class Meaning(NamedTuple):
    """The split and class that a folder gives its images."""

    split: int = -1
    name: str | None = None
    """Their class."""
    depth: int = -1
    """The place in the path of the folder that names the class."""
    token: str = CLASS
    """What stands for that folder in a pattern."""
    left_out: str = ""
    """Why they are not read."""


UNWANTED = Meaning(left_out="unwanted")


def without_class(pattern: str) -> str:
    """Return a pattern with a wildcard in place of its class folder."""
    return pattern.replace(CLASS, "*").replace(DEEP_CLASS, "**")


def cover(meanings: Mapping[Folder, Meaning]) -> list[tuple[int, str]]:
    """Return short patterns with their splits for the folders that are not left out. Unlisted folders may match any."""
    marks = {folder: meaning._replace(name=None) for folder, meaning in meanings.items()}
    names = defaultdict[int, set[str]](set)
    for folder in marks:
        for depth, name in enumerate(folder):
            names[depth].add(name)
    crowded = frozenset(depth for depth, own in names.items() if len(own) > _MOST_SPELT)
    shapes: dict[tuple[int, frozenset[int]], dict[Folder, set[Meaning]]] = {}

    def shape(folder: Folder, length: int, wild: frozenset[int]) -> Folder:
        return tuple("" if depth in wild else name for depth, name in enumerate(folder[:length]))

    def is_exact(folder: Folder, length: int, wild: frozenset[int]) -> bool:
        if (length, wild) not in shapes:
            found = shapes[length, wild] = defaultdict(set)
            for other, mark in marks.items():
                if len(other) >= length:
                    found[shape(other, length, wild)].add(mark)
        return len(shapes[length, wild][shape(folder, length, wild)]) == 1

    patterns: dict[tuple[Meaning, Folder, str], None] = {}
    for folder, mark in (pair for pair in marks.items() if not pair[1].left_out):
        own = frozenset([mark.depth] if mark.token in (CLASS, DEEP_CLASS) else [])
        tries = (
            (n, wild)
            for n in range(mark.depth + 1, len(folder) + 1)
            for wild in (own | crowded, own | crowded - {n - 1}, own)
        )
        length, wild = next((each for each in tries if is_exact(folder, *each)), (-1, frozenset[int]()))
        patterns[mark, shape(folder, length, wild) if length >= 0 else folder, "**" if length >= 0 else "*"] = None
    written = []
    for mark, steps, end in sorted(patterns, key=lambda each: (each[0].split % 4, each[1])):
        pieces = [mark.token if depth == mark.depth else escape(name) or "*" for depth, name in enumerate(steps)]
        is_deep = mark.token == DEEP_CLASS
        written.append((mark.split, "/".join([*pieces[: mark.depth + 1], "*"] if is_deep else [*pieces, end])))
    return [*dict.fromkeys(written)]


def filled_folders(tree: Tree) -> list[int]:
    return [*map(int, np.flatnonzero(np.bincount(tree.folder_of, minlength=len(tree.folders))))]


def exclusions(tree: Tree, is_out: Mask) -> list[str]:
    """Return patterns that match exactly these images of a tree."""
    if not is_out.any():
        return []
    has_others = np.bincount(tree.folder_of[~is_out], minlength=len(tree.folders)) > 0
    marks = {tree.folders[number]: UNWANTED if has_others[number] else Meaning() for number in filled_folders(tree)}
    patterns = [pattern for _, pattern in cover(marks)]
    mixed = tree.paths[is_out & has_others[tree.folder_of]]
    kept, verdicts = Paths.of_images(tree.take(~is_out)), dict[str, bool]()

    def is_exact(pattern: str) -> bool:
        if pattern not in verdicts and len(verdicts) < 32:
            verdicts[pattern] = bool((kept.match([Pattern(pattern)])[0] < 0).all())
        return verdicts.get(pattern, False)

    for path in mixed:
        name = escape(path.rpartition("/")[2])
        ending = re.search(r"[-_ .]?[^\W\d_]+(?:[-_ ]?\d+)?\.\w+$|$", name)
        numbered = re.sub(r"[-_ ]?\d+(?=\.)", "*", ending[0] if ending else "")
        forms = ["*." + name.rpartition(".")[2], f"*{numbered}", re.sub(r"(?<=[-_ .]).*", "*", name)]
        patterns.append(next(filter(is_exact, (f"**/{form}" for form in forms)), escape(path)))
    return [*dict.fromkeys(patterns)]


def classes_or_shapes(reason: str, kind: object) -> AmbiguityError:
    choices: dict[str, Flags] = {"for a class for each image": {"boxes": False}, f"for the {kind}": {"task": kind}}
    return AmbiguityError(f"{reason}, and the source also has {kind}", choices)
