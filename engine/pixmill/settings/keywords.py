"""Turns settings into the keywords of Python functions, and explains a keyword that a function does not take."""

import functools
import inspect
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

from pixmill.settings.declaration import Setting, settings_of
from pixmill.settings.habits import CONVERT_HABITS
from pixmill.settings.options import AppendOptions, Inputs, RunOptions
from pixmill.settings.recipe import Recipe, SourceOptions
from pixmill.settings.request import RecipeRequest

Function = TypeVar("Function", bound=Callable[..., Any])


def _settings(*kinds: type) -> list[Setting]:
    return [each for kind in kinds for each in settings_of(kind).values()]


CONVERT = _settings(Recipe, RecipeRequest, Inputs, SourceOptions, RunOptions)
APPEND = _settings(AppendOptions, Inputs, RunOptions)


def check_keywords(taker: str, given: Iterable[str], known: Collection[str], habits: Mapping[str, str]) -> None:
    """Raise `TypeError` for a keyword that is not `known`, with the advice in `habits` or else the nearest spelling."""
    for name in given:
        if name not in known:
            from difflib import get_close_matches

            guess = "".join(f"; did you mean {each!r}?" for each in get_close_matches(name, known, 1))
            advice = f"; {habits[name]}" if name in habits else guess or "; help() lists those that it takes"
            raise TypeError(f"{taker} got an unexpected keyword argument {name!r}{advice}")


def with_parameters(
    function: Function, added: Sequence[inspect.Parameter], habits: Mapping[str, str] | None = None
) -> Function:
    """Wrap `function` so that its signature shows `added` in place of `**keywords`, and it takes no other keyword."""
    old = inspect.signature(function)
    kept = [each for each in old.parameters.values() if each.kind != each.VAR_KEYWORD]
    new = old.replace(parameters=sorted([*kept, *added], key=lambda each: each.kind))
    taker = function.__qualname__.removesuffix(".__init__") + "()"

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        check_keywords(taker, keywords, new.parameters, habits or {})
        return function(*arguments, **keywords)

    checked.__dict__["__signature__"] = new
    annotations = {name: each.annotation for name, each in new.parameters.items() if each.annotation is not each.empty}
    checked.__annotations__ = {**annotations, "return": old.return_annotation}
    return cast(Function, checked)


def with_habits(habits: Mapping[str, str]) -> Callable[[Function], Function]:
    """Make a function answer a keyword that it does not take with the advice in `habits`."""
    return lambda function: with_parameters(function, (), habits)


def with_keywords(settings: Sequence[Setting]) -> Callable[[Function], Function]:
    """Give a function a keyword for each setting, which `help()` shows with its type and default."""
    kind, flags = inspect.Parameter.KEYWORD_ONLY, {each.flag for each in settings}
    added = [inspect.Parameter(each.keyword, kind, default=each.default, annotation=each.type) for each in settings]
    habits = {
        name: re.sub(r"--(\w+)", r"`\1`", advice).replace("`pixmill ", "`pixmill.")
        for name, advice in CONVERT_HABITS.items()
        if flags.issuperset(re.findall(r"--\w+", advice))
    }
    return lambda function: with_parameters(function, added, habits)
