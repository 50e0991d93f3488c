"""The Typer application: the list of commands, and the layout of their help."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Annotated, Any, cast

import typer
from typer.core import TyperCommand, TyperGroup

from pixmill.base.version import __version__
from pixmill.cli.flags import ALL_FLAGS
from pixmill.settings.declaration import Group
from pixmill.settings.habits import CONVERT_HABITS

_COMMANDS = (
    *("convert", "inspect", "append", "edit", "info", "verify", "audit", "augment", "export", "push", "pull"),
    *("bench", "sample", "doctor", "install-simd"),
)
"""In the order of the help. Each is a function in the module of the same name, unless `_MODULES` names another."""
_MODULES = {"push": "transfer", "pull": "transfer"}


class GroupedCommand(TyperCommand):
    """A command whose help lists its flags in groups. Typer's plain help has none, and its Rich help is too narrow."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the words of the usage line, without the braces that Typer would add."""
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return ["[OPTIONS]", *(f"{each.metavar}{'...' * (each.nargs == -1)}" for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], **{group.value: [] for group in Group}}
        for parameter in self.get_params(ctx):
            if parameter.param_type_name == "argument":  # Typer would add its Python type.
                sections["Arguments"].append((str(parameter.metavar), getattr(parameter, "help", None) or ""))
            elif record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "rich_help_panel", None) or "Options", []).append(record)
        for title, records in sections.items():
            if records and self.shows(ctx, title):
                with formatter.section(title):
                    formatter.write_dl(records)

    def shows(self, ctx: Any, section: str) -> bool:
        return True


class ConversionCommand(GroupedCommand):
    """A command that takes all the flags of a conversion. Its `--help` shows the common ones, and `--help-all` all."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            rest = super().parse_args(ctx, args)
        except Exception as error:  # Releases of Typer keep `NoSuchOption` in different modules.
            flag = getattr(error, "option_name", "")
            if advice := CONVERT_HABITS.get(flag.lstrip("-").replace("-", "_")):
                ctx.fail(f"there is no {flag}; {advice}")
            raise
        # `--like` fills in the settings that the user left open, so a default must not look as if it was typed.
        for parameter in () if ctx.resilient_parsing else self.params:
            is_setting = getattr(parameter, "rich_help_panel", None)
            if is_setting and ctx.get_parameter_source(parameter.name).name == "DEFAULT":
                ctx.params[parameter.name] = None
        return rest

    def shows(self, ctx: Any, section: str) -> bool:
        return ALL_FLAGS in ctx.meta or section in ("Arguments", Group.COMMON.value, "Options")

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write_paragraph()
        formatter.write_text(
            "If your layout is not detected, `pixmill inspect SRC --describe` prints a description of the source. "
            "Save it, edit it, and pass that file as SRC."
        )
        if ALL_FLAGS not in ctx.meta:
            formatter.write_text("--help-all lists the flags for pixels, splits, label tables, memory and clusters.")


@cache
def _load(name: str) -> Any:
    function = name.replace("-", "_")
    module = import_module(f"pixmill.cli.{_MODULES.get(name, function)}")
    single = typer.Typer(add_completion=False, rich_markup_mode=None)
    kind = ConversionCommand if name in ("convert", "inspect") else GroupedCommand
    single.command(name, cls=kind)(getattr(module, function))
    return typer.main.get_command(single)


class _LazyCommands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        if name not in _COMMANDS:
            raise KeyError(name)
        return _load(name)

    def __iter__(self) -> Iterator[str]:
        return iter(_COMMANDS)

    def __len__(self) -> int:
        return len(_COMMANDS)


class LazyGroup(TyperGroup):
    """The group of all commands. It imports a command only when that is asked for, which keeps start-up quick."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.commands = cast(Any, _LazyCommands())

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)


app = typer.Typer(
    cls=LazyGroup,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"pixmill {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Turn image dumps into training-ready arrays.

    \b
      pixmill sample photos
      pixmill convert photos out --size 32
      pixmill convert --help
    """
