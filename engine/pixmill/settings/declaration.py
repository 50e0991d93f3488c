"""Declares settings. Each is one dataclass field made by `setting`, which gives its flag, keyword and stored form."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from enum import Enum
from typing import Any

from pixmill.base.errors import UsageError
from pixmill.settings.values import check_choice, check_whole


class Group(Enum):
    """The sections of a command's help, in their order."""

    COMMON = "Common options"
    PIXELS = "Pixels"
    ROWS = "Rows and splits"
    READING = "Reading the source"
    RUNNING = "Running"


@dataclass(frozen=True)
class Form:
    """How a setting's value is written, parsed and validated."""

    metavar: str | None
    parse: Callable[[Any], Any] = lambda value: value
    """From what people write to the field's value. Raises `UsageError`."""
    word: Any = str
    """What the command line hands to `parse`: `bool` makes a switch, and a list a flag that may be repeated."""
    check: Callable[[str, Any], Any] = lambda flag, value: value
    """Guards the field however it is made, and returns its value. Raises `UsageError`."""
    choices: Sequence[str] = ()
    """For a shell to complete."""
    accepts: Any = None
    """The type of the Python keyword, where that is not `word`."""


SWITCH = Form(None, bool, bool)


def whole(least: int, most: int | None = None) -> Form:
    return Form("N", word=int, check=lambda flag, n: None if n is None else check_whole(flag, n, least, most))


def choice(names: Sequence[str], metavar: str | None = None) -> Form:
    def check(flag: str, value: str) -> str:
        check_choice(flag, value, names)
        return value

    return Form(metavar or "|".join(names), check=check, choices=names)


@dataclass(frozen=True)
class Setting:
    keyword: str
    default: Any
    """The keyword's, which is None where the help explains it as `unset`."""
    form: Form
    group: Group
    help: str
    unset: str | None
    aliases: tuple[str, ...]

    @property
    def flag(self) -> str:
        return "--" + self.keyword.replace("_", "-")

    @property
    def type(self) -> Any:
        """The annotation of the Python keyword."""
        accepts = self.form.accepts or self.form.word
        return accepts | None if self.default is None else accepts


def setting(
    default: Any,
    form: Form,
    group: Group,
    help: str = "",
    *,
    unset: str | None = None,
    keyword: str | None = None,
    aliases: tuple[str, ...] = (),
) -> Any:
    """Return a dataclass field that users can set. A `default` that is a function is called for each run.

    `unset` says in words what holds unless the setting is given. `keyword` is for a name other than the field's.
    """

    def declare(name: str) -> Setting:
        return Setting(keyword or name, None if unset else default, form, group, help, unset, aliases)

    if callable(default):
        return field(default_factory=default, metadata={"declare": declare})
    return field(default=default, metadata={"declare": declare})


def settings_of(kind: type) -> dict[str, Setting]:
    """Return the settings of a dataclass, by the name of their field."""
    return {each.name: each.metadata["declare"](each.name) for each in fields(kind) if each.metadata}


def parse_fields(kind: type, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Parse the `keywords` that belong to the dataclass `kind`, and return them by field name. Others are ignored."""
    values = {}
    for name, each in settings_of(kind).items():
        value = keywords.get(each.keyword, MISSING)
        if value is not MISSING and not (value is None and each.default is None):
            try:
                values[name] = each.form.parse(value)
            except (TypeError, AttributeError) as error:
                raise UsageError(
                    f"{each.keyword} takes {each.form.metavar}, as {each.flag} does; got {value!r}"
                ) from error
    return values


def check_fields(settings: Any) -> None:
    """Validate and normalise the settings of a frozen dataclass. Call it from `__post_init__`."""
    for name, each in settings_of(type(settings)).items():
        value = getattr(settings, name)
        if value is not None or each.default is not None:
            object.__setattr__(settings, name, each.form.check(each.flag, value))
