"""Stops a conversion whose labels or splits are in doubt, and prints a command for each way to read the source.

A reader that cannot tell which of several readings is meant adds a `Doubt` to the report and carries on. Whether it
matters is known only at the end of the scan, since a table may yet give the labels or the splits.
"""

from dataclasses import replace

from pixmill.base.display import examples
from pixmill.base.errors import SourceError
from pixmill.settings.command import AmbiguityError, Command, Flags
from pixmill.sources.listing import Listing
from pixmill.sources.readers.source import Request
from pixmill.sources.report import Doubt, Stake

SOURCES = "sources"
"""Among a choice's flags, the key of the paths that replace the command's SRC arguments."""

_WAYS_OUT: dict[Stake, dict[str, Flags]] = {
    Stake.LABELS: {"for no labels": {"label_column": "none"}},
    Stake.SPLITS: {"for a random split": {"split": "train=0.8,test=0.2"}},
    Stake.ROWS: {},
}


def settle_doubts(listing: Listing, request: Request) -> None:
    """Raise `AmbiguityError` for the doubts that would leave the dataset wrong, and report the others as warnings."""
    report = request.report
    if request.may_stop and (pressing := [each for each in report.doubts if _matters(each, listing, request)]):
        stake = min(each.stake for each in pressing)
        first, *others = (each for each in pressing if each.stake is stake)
        choices = dict(first.choices)
        for other in others if stake is not Stake.ROWS else ():
            choices |= other.choices
        raise AmbiguityError(first.message, choices | _WAYS_OUT[stake])
    for doubt in report.doubts:
        if not doubt.is_reported:
            lines = [f"{what}: {_line(request.command, flags, again=True)}" for what, flags in doubt.choices.items()]
            report.warnings += ["; ".join([doubt.message, *lines[:1]]), *lines[1:]]


def _matters(doubt: Doubt, listing: Listing, request: Request) -> bool:
    recipe = request.recipe
    if doubt.stake is Stake.LABELS:
        is_unlabelled = listing.targets.kind.is_the_label and not listing.classes
        return is_unlabelled and request.is_open and not recipe.source.target_columns
    if doubt.stake is Stake.SPLITS:
        return bool((listing.splits < 0).all()) and recipe.split is None
    return True


def explain(error: AmbiguityError, command: Command) -> SourceError:
    """Return the error with a command for each of its choices."""
    lines = (f"\n  {what}:\n    {_line(command, flags)}" for what, flags in error.choices.items())
    return SourceError(f"{error}{''.join(lines)}")


def _line(command: Command, flags: Flags, again: bool = False) -> str:
    rest = {name: value for name, value in flags.items() if name != SOURCES}
    if not (sources := flags.get(SOURCES)):
        return command.with_flags(rest, again)
    out = command.paths[-1:] if command.name != "inspect" else ()
    line = replace(command, paths=[*sources, *out]).with_flags(rest, again)
    if line.startswith("pixmill "):
        return line
    return f"the sources {examples(map(str, sources), len(sources), 12)} {line}".strip()
