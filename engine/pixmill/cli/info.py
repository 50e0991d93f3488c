"""The `pixmill info` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from pixmill.base.display import printable
from pixmill.cli.describe import class_table, fact_lines
from pixmill.cli.flags import JsonFlag
from pixmill.cli.output import show, show_json, table
from pixmill.settings.recipe import Recipe


def info(out: Annotated[Path, Argument(metavar="OUT", help="A dataset.")], as_json: JsonFlag = False) -> None:
    """Show a dataset's classes, splits, statistics and recipe.

    \b
      pixmill info out --json
    """
    from pixmill.pipeline.summary import describe_datasets
    from pixmill.store.consistent_reads import read_manifests

    facts = describe_datasets(read_manifests(out))
    if as_json:
        show_json(facts)
        return
    always = () if facts["recipe"].get("pack") else ("fit", "filter")
    chosen = {
        name.replace("_", "-"): value
        for name, value in facts["recipe"].items()
        if name in always or (name not in ("sizes", "classes", "source") and value != getattr(Recipe, name))
    }
    recipe = ", ".join(name if value is True else f"{name} {value}" for name, value in chosen.items())
    show(f"{class_table(facts)}\n\n{table([*fact_lines(facts), ('recipe', printable(recipe))], '<<')}")
