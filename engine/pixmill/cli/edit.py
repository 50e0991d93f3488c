"""The `pixmill edit` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pixmill.cli.describe import class_table, fact_lines
from pixmill.cli.flags import JsonFlag, Quiet
from pixmill.cli.output import say, show, show_json, table


def edit(
    out: Annotated[Path, Argument(metavar="OUT", help="A dataset that `convert` made.")],
    labels: Annotated[list[Path] | None, Option(metavar="FILE", help="A table of keys and their true classes.")] = None,
    label_column: Annotated[str | None, Option(metavar="COLUMN", help="Its column of classes.")] = None,
    label_map: Annotated[Path | None, Option(metavar="FILE", help="The class name of each integer label.")] = None,
    new_classes: Annotated[bool, Option("--new-classes", help="Let the table bring new classes.")] = False,
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="Give a class another name.")] = None,
    merge: Annotated[list[str] | None, Option(metavar="OLD,OLD=NEW", help="Join classes.")] = None,
    drop_classes: Annotated[list[str] | None, Option("--drop-class", metavar="NAME", help="Delete a class.")] = None,
    drop_keys: Annotated[list[str] | None, Option("--drop-key", metavar="KEY", help="Delete a row.")] = None,
    exclude: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Delete the rows with these keys, such as an audit's CSV.")
    ] = None,
    split: Annotated[str | None, Option(metavar="SHARES", help="Split again, such as train=0.9,val=0.1.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="For --split.  [default: the dataset's]")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would change, and change nothing.")] = False,
    restart: Annotated[bool, Option("--restart", help="Forget an interrupted append or conversion.")] = False,
    as_json: JsonFlag = False,
    quiet: Quiet = False,
) -> None:
    """Correct a dataset's labels, classes, rows or splits.

    It needs no source, and later appends keep the edit. Each flag that names something may be repeated.

    \b
      pixmill edit out --labels fix.csv
      pixmill edit out --rename kitty=cat --merge wolf,fox=dog --drop-class junk
      pixmill edit out --exclude out-audit.csv --dry-run
      pixmill edit out --split train=0.8,val=0.1,test=0.1
    """
    flags = {name: value for name, value in locals().items() if value is not None and name not in ("as_json", "quiet")}
    from pixmill.cli.progress import ProgressDisplay
    from pixmill.editing.api import edit as correct
    from pixmill.pipeline.summary import describe_datasets

    with ProgressDisplay(quiet and not dry_run) as progress:
        done = correct(**flags, observer=progress)
    facts = describe_datasets(done.datasets)
    if as_json:
        show_json({**facts, **{name: value for name, value in vars(done).items() if name not in ("out", "datasets")}})
    elif dry_run:
        say("this was a dry run; nothing was changed")
    elif done.written and not quiet:
        show(f"\n{class_table(facts)}\n\n{table(fact_lines(facts), '<<')}")
