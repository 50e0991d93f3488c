"""The command that the user gave, so that a hint can repeat it with other flags."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pixmill.base.addresses import as_typed
from pixmill.base.display import printable
from pixmill.base.errors import SourceError
from pixmill.settings.declaration import Setting
from pixmill.settings.keywords import APPEND, CONVERT
from pixmill.settings.values import parse_paths, parse_sizes
from pixmill.system.shell import command_line

Flags = Mapping[str, Any]
"""Keywords with their values. None takes a flag away."""

_AGAIN = {"convert": {"restart": True}, "append": {"sync": True}}


class AmbiguityError(SourceError):
    """A source can be read in several ways. `choices` maps a description of each to the flags that select it."""

    def __init__(self, message: str, choices: Mapping[str, Flags] | None = None) -> None:
        super().__init__(message)
        self.choices = choices or {}


@dataclass(frozen=True)
class Command:
    name: str = ""
    """Empty where no command is known. A hint is then only the flags to add."""
    paths: Sequence[Path] = ()
    """The sources as typed, then OUT."""
    keywords: Flags = field(default_factory=dict)

    def with_flags(self, flags: Flags, again: bool = False) -> str:
        """Return this command with `flags` added, ready to paste.

        Pass `again` if this command will have finished by then.
        """
        settings = APPEND if self.name == "append" else CONVERT
        keywords = {**self.keywords, **flags, **(_AGAIN.get(self.name, {}) if again else {})}
        has_no_flag = isinstance(keywords.get("classes"), list | tuple)
        if not self.name or not self.paths or has_no_flag or flags.keys() - {each.keyword for each in settings}:
            return "convert anew with " * (self.name == "append") + printable(command_line(_words(CONVERT, flags)))
        paths = (f"./{path}" if str(path).startswith("-") else as_typed(str(path)) for path in self.paths)
        return printable(command_line(["pixmill", self.name, *paths, *_words(settings, keywords)]))


def _words(settings: Sequence[Setting], keywords: Flags) -> Iterator[str]:
    for setting in settings:
        value, flag = keywords.get(setting.keyword), setting.flag
        if value is None or value == setting.default:
            continue
        if setting.form.word is bool:
            yield flag if value else f"--no-{flag[2:]}"
            continue
        for text in _texts(setting, value):
            yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def _texts(setting: Setting, value: Any) -> list[str]:
    if setting.keyword == "size":
        return [str(width) if width == height else f"{width}x{height}" for width, height in parse_sizes(value)]
    if setting.form.word == list[Path]:
        return [as_typed(str(path)) for path in parse_paths(value)]
    if setting.form.word == list[str]:
        return [value] if isinstance(value, str) else [*value]
    if isinstance(value, Mapping):
        return [",".join(f"{name}={share}" for name, share in value.items())]
    return [",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)]
