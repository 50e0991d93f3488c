"""The commands as Typer sees them: for help, completion, and command lines that `commands.py` does not read."""

import functools
import inspect
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand

from pixmill.base.version import __version__
from pixmill.cli import commands
from pixmill.cli.flags import Option
from pixmill.settings.declaring import Group


class GroupedCommand(TyperCommand):
    """Typer's plain help has no groups, and its Rich help leaves a long list of options no room."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """A dataset may lend a conversion its settings, so one that was not typed must not look chosen."""
        rest = super().parse_args(ctx, args)
        for parameter in self.params if "like" in ctx.params and not ctx.resilient_parsing else ():
            if (
                getattr(parameter, "rich_help_panel", None)
                and ctx.get_parameter_source(parameter.name).name == "DEFAULT"
            ):
                ctx.params[parameter.name] = None
        return rest

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """As the manual writes them. Typer would add braces."""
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
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def _for_typer(command: commands.Command) -> commands.Command:
    """Return `command` with Typer's marks on its parameters in place of ours."""
    signature, parameters = inspect.signature(command, eval_str=True), []
    for parameter in signature.parameters.values():
        kind, mark = get_args(parameter.annotation)
        declare: Any = typer.Option if isinstance(mark, Option) else typer.Argument
        parameters.append(parameter.replace(annotation=Annotated[kind, declare(*mark.names, **mark.details)]))

    @functools.wraps(command)
    def marked(**arguments: Any) -> None:
        command(**arguments)

    marked.__dict__["__signature__"] = signature.replace(parameters=parameters)
    marked.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return marked


app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for name in commands.NAMES:
    app.command(name, cls=GroupedCommand)(_for_typer(commands.load(name)))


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
