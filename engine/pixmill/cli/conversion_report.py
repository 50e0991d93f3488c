"""Runs `convert` or `append` with a progress display, and prints the closing summary."""

from pathlib import Path
from typing import Any

from pixmill.base.display import byte_size, counted, duration, printable
from pixmill.cli.describe import breakdown, class_table, fact_lines
from pixmill.cli.output import say, show, show_json, table
from pixmill.system.processes import FORK_IS_SAFE


def run_and_report(command: str, sources: list[Path], out: Path, as_json: bool, quiet: bool, **flags: Any) -> None:
    """Run `convert` or `append` and print its summary. A flag that was not given leaves the keyword's default."""
    from pixmill.cli.progress import ProgressDisplay
    from pixmill.pipeline import api
    from pixmill.pipeline.execution.pool import Pool

    Pool.may_fork = FORK_IS_SAFE
    keywords = {name: value for name, value in flags.items() if value not in (None, ())}
    try:
        with ProgressDisplay(quiet) as progress:
            summary = (api.convert if command == "convert" else api.append)(sources, out, observer=progress, **keywords)
    except SystemExit:
        say("interrupted; run the same command to continue")
        raise
    facts = summary.to_json()
    if as_json:
        show_json(facts)
    elif not quiet:
        work = f"{counted(summary.decoded, 'image')} in {duration(summary.seconds)}"
        lines = [
            ("decoded", f"{work}, peak memory {byte_size(summary.peak_memory)}"),
            ("stages", ", ".join(f"{name} {duration(seconds)}" for name, seconds in summary.stages.items())),
            *([("added", counted(summary.appended.added, "row"))] if summary.appended else []),
            ("ignored", breakdown(summary.ignored)),
            *([("missing", f"{counted(summary.missing, 'table row')} with no file")] if summary.missing else []),
            *fact_lines(facts),
            ("look at", printable(next(iter(summary.datasets)) / "preview.png")),
        ]
        show(f"\n{class_table(facts)}\n\n{table(lines, '<<')}")
