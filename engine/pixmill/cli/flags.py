"""The arguments and flags that commands share, and the flag that each setting becomes."""

from collections.abc import Callable, Sequence
from inspect import Parameter
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, echo

from pixmill.settings.declaration import Setting
from pixmill.settings.keywords import Function, with_parameters

Sources = Annotated[list[Path], Argument(metavar="SRC", help="Folders, archives, label tables, shards or Parquet.")]
JsonFlag = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print only warnings and errors.")]
ALL_FLAGS = "pixmill.all_flags"
"""The key in the context's `meta` that makes the help list every flag."""


def _show_all_flags(ctx: Context, wanted: bool) -> None:
    if wanted and not ctx.resilient_parsing:
        ctx.meta[ALL_FLAGS] = True
        echo(ctx.get_help())
        raise Exit


HelpAll = Annotated[bool, Option("--help-all", is_eager=True, callback=_show_all_flags, help="List every flag.")]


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
