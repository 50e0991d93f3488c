"""The settings as Python keywords. Type checkers cannot derive these types, so a test holds them to the fields."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypedDict, TypeVar, cast

from pixmill.settings.declaring import Setting, settings_of
from pixmill.settings.options import AppendOptions, Inputs, RunOptions
from pixmill.settings.recipe import Recipe, SourceOptions
from pixmill.settings.request import RecipeRequest
from pixmill.settings.values import ColourLike, PathLike, Paths, SizeLike

Function = TypeVar("Function", bound=Callable[..., Any])


def _settings(*kinds: type) -> list[Setting]:
    return [each for kind in kinds for each in settings_of(kind).values()]


CONVERT = _settings(Recipe, RecipeRequest, Inputs, SourceOptions, RunOptions)
APPEND = _settings(AppendOptions, Inputs, RunOptions)


class RunKeywords(TypedDict, total=False):
    labels: Paths
    label_map: PathLike | None
    masks: Paths
    source_splits: str | Sequence[str] | None
    exclude: Paths
    workers: int | None
    memory: int | str | None
    scratch: PathLike | None
    scheduler: str | None
    max_rejects: int | float | str | None
    restart: bool


class TableKeywords(TypedDict, total=False):
    image_column: str | None
    label_column: str | Sequence[str] | None
    group_column: str | None
    split_column: str | None
    delimiter: str | None
    encoding: str | None
    header: bool | None
    label_field: str | None
    allow_outside: bool
    label_pattern: str | None


class SizelessKeywords(RunKeywords, TableKeywords, total=False):
    fit: str | None
    filter: str
    gray: bool
    background: ColourLike | None
    padding: ColourLike | None
    exif: bool
    bit_depth: int | None
    value_range: str | Sequence[float] | None
    alpha: str
    max_pixels: int
    decoder: str
    exact: bool
    layout: str
    classes: PathLike | Sequence[str] | None
    limit_per_class: int | None
    split: str | Mapping[str, float] | None
    group_by: str | None
    dedupe: bool
    seed: int
    format: str | Sequence[str] | None
    shuffle: bool
    keep_rejects: bool
    min_size: int | None
    max_aspect: float | None
    srgb: bool
    pack: bool
    max_side: int | None
    quality: int | None
    ignore_id: int | None
    mask_values: str
    dtype: str
    channels: str
    nodata: float | None
    upright_masks: bool | None
    task: str | None
    boxes: bool
    crops: bool
    like: PathLike | None
    keep_column: str | Sequence[str] | None


class ConvertKeywords(SizelessKeywords, total=False):
    size: SizeLike | None


class AppendKeywords(RunKeywords, total=False):
    new_classes: bool
    sync: bool
    prune: bool
    dry_run: bool
    layout: str | None
    upright_masks: bool | None


def with_parameters(function: Function, added: Sequence[inspect.Parameter]) -> Function:
    """`function`, whose `**keywords` show as the keyword-only parameters `added` and take no others."""
    old = inspect.signature(function)
    kept = [each for each in old.parameters.values() if each.kind != each.VAR_KEYWORD]
    new = old.replace(parameters=sorted([*added, *kept], key=lambda each: each.kind))

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in new.parameters:
                from difflib import get_close_matches

                guess = "".join(f"; did you mean {each!r}?" for each in get_close_matches(name, new.parameters, 1))
                raise TypeError(f"{function.__name__}() got an unexpected keyword argument {name!r}{guess}")
        return function(*arguments, **keywords)

    checked.__dict__["__signature__"] = new
    annotations = {name: each.annotation for name, each in new.parameters.items()}
    checked.__annotations__ = {**annotations, "return": old.return_annotation}
    return cast(Function, checked)


def with_keywords(settings: Sequence[Setting], types: type) -> Callable[[Function], Function]:
    """Give a function a keyword for each setting, typed as the TypedDict `types` says."""
    kind, hints = inspect.Parameter.KEYWORD_ONLY, types.__annotations__
    added = [
        inspect.Parameter(each.keyword, kind, default=each.default, annotation=hints[each.keyword]) for each in settings
    ]
    return lambda function: with_parameters(function, added)
