"""Sources whose boxes or masks were found unasked, and which may as well be classification sets."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from pixmill.base.display import counted, examples, printable
from pixmill.base.errors import SourceError, UsageError
from pixmill.base.hashing import hash_texts
from pixmill.settings.command import AmbiguityError, Flags
from pixmill.settings.recipe import Recipe
from pixmill.sources.fs.tree import Tree
from pixmill.sources.levels import find_levels
from pixmill.sources.listing import Listing
from pixmill.sources.masks import matching
from pixmill.sources.readers.source import Request
from pixmill.sources.report import Confidence, Doubt, Stake

_AS_CLASSES = {"boxes": False}
_AS_CELLS = ({"task": "multilabel"}, {"task": "values"})


def is_unasked(listing: Listing, request: Request) -> bool:
    is_asked = request.known_classes or any(map(request.command.keywords.get, ("task", "crops")))
    is_guess = all(reading.confidence is Confidence.LIKELY for reading in request.report.readings)
    is_open = request.recipe.reading > 1 and request.recipe.task == "detect"
    return is_open and is_guess and not is_asked and listing.targets.kind.task in ("detect", "masks")


def classes_or_shapes(reason: str, listing: Listing) -> AmbiguityError:
    task = "masks" if listing.targets.kind.task == "masks" else "boxes"
    choices: dict[str, Flags] = {"for a class for each image": _AS_CLASSES, f"for the {task}": {"task": task}}
    return AmbiguityError(f"{reason}, and the source also has {task}", choices)


def refuse_masked_classes(listing: Listing, trees: Mapping[Path, Tree | None], request: Request) -> None:
    """CUB-200 may have its masks beside its class folders."""
    if listing.targets.kind.task == "masks" and is_unasked(listing, request):
        for path, tree in trees.items():
            classes: list[str] = []
            with suppress(SourceError):
                classes = sorted(find_levels(tree, str(path), request.recipe.reading).classes) if tree else []
            if len(classes) > 1:
                reason = f"{printable(path)}: its folders {examples(classes, len(classes))} may be classes"
                raise classes_or_shapes(reason, listing)


def without_masks(listing: Listing, trees: Mapping[Path, Tree | None], request: Request) -> Listing:
    """For plain trees. Masks that were not read as such are no images to train on, wherever they lie."""
    for path, tree in trees.items():
        for pairs, _ in islice(matching.pairings(tree.images, only_telling=True), 1) if tree else ():
            is_mask = np.isin(hash_texts(listing.names), hash_texts(pairs.masks.names))
            if is_mask.any() and matching.are_marked(listing.names[is_mask]).all():
                count, names = int(is_mask.sum()), listing.keys[is_mask]
                request.report.ignored["named as the masks of other images"] += count
                request.report.warnings.append(
                    f"left out {counted(count, 'mask')}, which --layout classes keeps: {examples(names[:3], count)}"
                )
                listing = listing.take(~is_mask)
            if request.seeks_boxes and len(trees) == 1:
                message = f"{printable(path)} has masks for {counted(int((pairs.found >= 0).sum()), 'image')}"
                choices = {"to use them": {"task": "masks", "label_column": None}}
                request.report.doubts.append(Doubt(Stake.LABELS, message, choices))
    return listing


def with_later_choices(error: AmbiguityError, recipe: Recipe, scan: Callable[[Recipe], object]) -> AmbiguityError:
    """A choice that would only lead to another stop gives way to that stop's choices."""
    choices: dict[str, Flags] = {}
    for what, flags in error.choices.items():
        try:
            if flags == _AS_CLASSES:
                scan(replace(recipe, task="classify"))
            elif flags == {"layout": "splits"}:
                scan(replace(recipe, layout="splits"))
            elif flags == {"label_column": "none"}:
                scan(replace(recipe, source=replace(recipe.source, label_column="none")))
            elif flags in _AS_CELLS:
                scan(replace(recipe, task=flags["task"]))
            choices[what] = flags
        except AmbiguityError as later:
            choices |= {each: {**flags, **more} for each, more in later.choices.items()}
        except (SourceError, UsageError):
            continue
    return AmbiguityError(str(error), choices)
