"""Finds the kinds of target. Each is the `KIND` of a module here, and has a line in `settings.recipe.TASK_NAMES`."""

from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import Any, cast

from pixmill.base.errors import UsageError
from pixmill.settings.recipe import Recipe, flag
from pixmill.targets.protocol import Kind

_MODULES = {"classify": "classes", "crops": "classes", "detect": "boxes", "multilabel": "tags"}
"""The modules that are not named after their task."""
_IN_FORMAT_2 = {*_MODULES, "values", "captions", "masks"}


@cache
def kind_of(task: str) -> Kind:
    return cast(Kind, import_module(f"pixmill.targets.{_MODULES.get(task, task)}").KIND)


FOUND_UNASKED = kind_of("detect")
"""What a scan looks for where the user names no task. A source without it gives classes."""


def first_kind(recipe: Recipe) -> Kind:
    """Return the kind of a recipe's first field, which gives the rows their labels."""
    return kind_of(recipe.task)


def kinds_of(recipe: Recipe) -> list[Kind]:
    return [*map(first_kind, recipe.by_field.values())]


def needs_format_3(recipe: Recipe) -> bool:
    return bool(recipe.fields) or recipe.task not in _IN_FORMAT_2


def kind_in(facts: Mapping[str, Any]) -> Kind:
    """Return the first kind of the dataset that a command's JSON describes."""
    return kind_of("detect" if facts["box_counts"] else facts.get("task", "classify"))


def fault_report(kinds: Iterable[Kind]) -> str | None:
    """Return the name of the one file that lists the annotations of these kinds that were left out."""
    return next((kind.fault_report for kind in kinds if kind.fault_report), None)


def check_flags(recipe: Recipe) -> None:
    """Raise `UsageError` for a flag that concerns a kind of which the recipe has no field."""
    kinds = kinds_of(recipe)
    idle = () if kind_of("masks") in kinds else ("ignore_id", "mask_values")
    for name in (*idle, *["upright_masks"] * (not any(kind.raster for kind in kinds))):
        if getattr(recipe, name) != getattr(Recipe, name):
            raise UsageError(f"{flag(name)} is for masks, and none are read; pass --task masks or --masks DIR")
