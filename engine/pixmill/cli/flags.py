"""How a command declares its arguments and flags. Nothing here imports Typer, which is slow to load."""

from collections.abc import Callable, Sequence
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from pixmill.settings.declaring import Setting
from pixmill.settings.keywords import Function, with_parameters


class Argument:
    """Marks a positional parameter of a command. It takes what `typer.Argument` takes."""

    def __init__(self, *names: str, **details: Any) -> None:
        self.names, self.details = names, details


class Option(Argument):
    """Marks a flag. It takes what `typer.Option` takes; without `names`, the parameter's name gives the flag."""


Sources = Annotated[list[Path], Argument(metavar="SRC", help="Folders, archives, label tables, shards or Parquet.")]
JsonFlag = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only warnings and errors.")]


def with_flags(settings: Sequence[Setting]) -> Callable[[Function], Function]:
    """Give a command a flag for each setting. Its `**keywords` are then those of the Python function."""
    return lambda command: with_parameters(command, [*map(_parameter, settings)])


def _parameter(setting: Setting) -> Parameter:
    word, flag = setting.form.word, setting.flag
    if word is bool and setting.default is not False:
        flag = f"{flag}/--no-{flag[2:]}"
    text = f"{setting.help}  [default: {setting.unset}]".strip() if setting.unset else setting.help
    option = Option(
        flag,
        *setting.aliases,
        metavar=setting.form.metavar,
        help=text,
        rich_help_panel=setting.group.value,
        autocompletion=(lambda: list(setting.form.choices)) if setting.form.choices else None,
    )
    default = None if setting.default == () else setting.default
    return Parameter(
        setting.keyword, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[word | None, option]
    )
