"""The commands by name, and a quick reading of an ordinary command line.

Loading Typer and building every command takes as long as a small conversion. So `read_arguments` takes the lines
whose meaning is plain, and leaves help, completion, mistakes and rare spellings to Typer.
"""

import inspect
import os
import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, get_args, get_origin

from pixmill.cli.flags import Option

Command = Callable[..., None]

NAMES = (
    *("convert", "inspect", "append", "edit", "info", "verify", "audit", "augment", "export", "push", "pull"),
    *("bench", "sample", "doctor", "install-simd"),
)
"""In the order of the help."""
_MODULES = {"push": "transfer", "pull": "transfer"}
_SPELLINGS = {int: r"0|[1-9][0-9]{0,17}", float: r"[0-9]+(\.[0-9]+)?", str: r"[^-].*", Path: r"[^-].*"}


def load(name: str) -> Command:
    function = name.replace("-", "_")
    command: Command = getattr(import_module(f"pixmill.cli.{_MODULES.get(name, function)}"), function)
    return command


def read_arguments(command: Command, words: list[str]) -> dict[str, Any] | None:
    """Return the arguments that `words` give to `command`, or None if Typer must read them."""
    try:
        return _read(inspect.signature(command, eval_str=True), words)
    except (KeyError, ValueError):
        return None


def _read(signature: inspect.Signature, words: list[str]) -> dict[str, Any]:
    positional, flags = _parameters(signature)
    given, loose, remaining = dict[str, Any](), [], iter(words)
    for word in remaining:
        if not word.startswith("-"):
            loose.append(word)
            continue
        flag, equals, text = word.partition("=")
        name, kind = flags[flag]
        if isinstance(kind, bool) and not equals:
            given[name] = kind
        elif get_origin(kind) is list:
            given.setdefault(name, []).append(_value(get_args(kind)[0], text if equals else next(remaining, "")))
        else:
            given[name] = _value(kind, text if equals else next(remaining, ""))
    for number, (name, kind) in enumerate(positional, 1):
        is_list = get_origin(kind) is list
        count = len(loose) - (len(positional) - number) if is_list else 1
        if not 0 < count <= len(loose):
            raise ValueError(name)
        values = [_value(get_args(kind)[0] if is_list else kind, text) for text in loose[:count]]
        given[name], loose = values if is_list else values[0], loose[count:]
    if loose or any(each.default is each.empty and name not in given for name, each in signature.parameters.items()):
        raise ValueError(words)
    return given


def _parameters(signature: inspect.Signature) -> tuple[list[tuple[str, Any]], dict[str, tuple[str, Any]]]:
    """Return the name and type of each argument, and of each flag. A switch has its value in place of a type."""
    positional, flags = [], dict[str, tuple[str, Any]]()
    for name, parameter in signature.parameters.items():
        kind, mark = get_args(parameter.annotation)
        kind = get_args(kind)[0] if type(None) in get_args(kind) else kind
        if not isinstance(mark, Option):
            positional.append((name, kind))
            continue
        for spelling in mark.names or [f"--{name.replace('_', '-')}"]:
            for flag, value in zip(spelling.split("/"), (True, False), strict=False):
                flags[flag] = name, value if kind is bool else kind
    return positional, flags


def _value(kind: Any, text: str) -> Any:
    is_unreadable = kind is Path and os.path.exists(text) and not os.access(text, os.R_OK)
    if is_unreadable or not re.fullmatch(_SPELLINGS[kind], text):
        raise ValueError(text)
    return kind(text)
