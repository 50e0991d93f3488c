"""The recipe as the user asks for it, before the scan of the source has shown the task."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pixmill.base.errors import UsageError
from pixmill.settings.declaration import SWITCH, Form, Group, check_fields, choice, parse_fields, setting
from pixmill.settings.recipe import TASK_NAMES, Recipe, SourceOptions, flag
from pixmill.settings.values import PathLike, parse_path


@dataclass(frozen=True)
class RecipeRequest:
    recipe: Recipe
    """With the defaults of a classification set for all that the user left open."""
    named: frozenset[str]
    """The fields of `recipe` that the user set."""
    boxes: bool = setting(True, SWITCH, Group.READING, "Make a detection set of a source with boxes.")
    crops: bool = setting(False, SWITCH, Group.READING, "Cut out the boxes, as a classification set.")
    asked: str | None = setting(
        None,
        choice([*TASK_NAMES], "KIND"),
        Group.COMMON,
        f"What images are labelled with: {', '.join(TASK_NAMES)}.",
        unset="detected",
        keyword="task",
    )
    like: Path | None = setting(
        None,
        Form("DATASET", parse_path, Path, accepts=PathLike),
        Group.PIXELS,
        "Take its pixel settings, classes, mean and std.",
    )

    @staticmethod
    def of(**keywords: Any) -> "RecipeRequest":
        """Parse the keywords of `convert`. `classes` must already be a tuple of names."""
        if keywords.get("padding") is None:
            keywords["padding"] = keywords.get("background")
        if keywords.get("masks"):
            if keywords.get("task") not in (None, "masks"):
                raise UsageError(
                    f"--masks gives a class to each pixel, and --task {keywords['task']} does not; choose one"
                )
            keywords["task"] = "masks"
        given, source = parse_fields(Recipe, keywords), SourceOptions(**parse_fields(SourceOptions, keywords))
        request = RecipeRequest(
            Recipe(**given, source=source), frozenset(given), **parse_fields(RecipeRequest, keywords)
        )
        return replace(request, recipe=replace(request.recipe, task=request.task or Recipe.task))

    def __post_init__(self) -> None:
        check_fields(self)
        if (self.crops or not self.boxes) and self.asked not in (None, "class"):
            other = "--crops" if self.crops else "--no-boxes"
            raise UsageError(f"{other} gives each row one class, and --task {self.asked} does not; choose one")
        if self.crops and not self.boxes:
            raise UsageError("--crops cuts out the boxes that --no-boxes ignores; choose one")
        if self.crops and self.recipe.source.keep_columns:
            raise UsageError("--keep-column has a cell for each image, and --crops a row for each box; choose one")
        if self.recipe.pack and (fixed := sorted(self.named & {"sizes", "fit"})):
            raise UsageError(
                f"--pack keeps each image at its own size, and the loader resizes; leave out {flag(fixed[-1])}, "
                "and pass --max-side N to shrink large images"
            )
        if self.recipe.pack and not self.recipe.max_side and self.recipe.filter != Recipe.filter:
            raise UsageError(
                f"--pack resizes nothing, so --filter {self.recipe.filter} would have no effect; leave it out, "
                "or pass --max-side N to shrink large images with it"
            )

    @property
    def task(self) -> str | None:
        """The task that the user asked for, or None to detect it from the source."""
        if self.crops or not self.boxes:
            return "crops" if self.crops else "classify"
        return TASK_NAMES[self.asked] if self.asked else None

    def __call__(self, task: str, size: int, fit: str) -> Recipe:
        """Return the recipe for `task`, with `size` and `fit` where the user named none."""
        sizes = self.recipe.sizes if "sizes" in self.named else ((size, size),)
        return replace(self.recipe, task=task, sizes=sizes, fit=self.recipe.fit if "fit" in self.named else fit)
