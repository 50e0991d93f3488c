"""Stops a conversion whose labels or splits are ambiguous, and prints a command for each interpretation.

A proposer that cannot tell which interpretation is meant adds an `Ambiguity` and carries on. Whether that matters
is known only once the description has been interpreted, since a table may yet give the labels or the splits.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from pixmill.base.display import counted, examples
from pixmill.base.errors import PixmillError, SourceError
from pixmill.settings.command import AmbiguityError, Command, Flags
from pixmill.settings.recipe import SPLITS
from pixmill.sources.listing import Listing
from pixmill.sources.report import SOURCES, Ambiguity, Risk, Unused
from pixmill.sources.request import Request

Trial = Callable[[Flags], Listing]
"""Lists the sources with extra flags, and raises any error that `convert` would raise with them."""
_FALLBACKS: dict[Risk, dict[str, Flags]] = {
    Risk.LABELS: {"for no labels": {"label_column": "none"}},
    Risk.SPLITS: {"for a random split": {"split": "train=0.8,test=0.2"}},
}
_MAX_REPORTED, _MAX_CHOICES = 6, 16


def stop_for(listing: Listing | None, request: Request) -> None:
    """Raise `AmbiguityError` for the ambiguities that would leave the dataset wrong.

    If `listing` is None, only the ambiguities about which rows exist are checked.
    """
    if pressing := [each for each in request.report.ambiguities if _matters(each, listing, request)]:
        risk = min(each.risk for each in pressing)
        first, *others = sorted((each for each in pressing if each.risk is risk), key=lambda each: not each.choices)
        choices = dict(first.choices)
        for other in others if risk is not Risk.ROWS else ():
            choices |= other.choices
        raise AmbiguityError(_sentence(first), dict([*choices.items()][:_MAX_CHOICES]) | _FALLBACKS.get(risk, {}))


def _matters(ambiguity: Ambiguity, listing: Listing | None, request: Request) -> bool:
    recipe = request.recipe
    if listing is None or not len(listing):
        return ambiguity.risk is Risk.ROWS
    if ambiguity.risk is Risk.LABELS:
        is_unlabelled = listing.targets.kind.is_the_label and not listing.classes
        is_declined = recipe.source.target_columns == ("none",) or recipe.source.label_pattern
        is_wanted = request.is_open or request.labels or any(each.has_classes for each in request.report.ambiguities)
        return is_unlabelled and bool(is_wanted) and not is_declined
    if listing.targets.kind.is_the_label and 0 < ambiguity.ids < 2 * len(listing.classes):
        return False
    return ambiguity.risk is Risk.SPLITS and bool((listing.splits < 0).all()) and recipe.split is None


def _sentence(ambiguity: Ambiguity) -> str:
    first, *others = ambiguity.files or [""]
    like = f" (like {' and '.join(others) if len(others) < 3 else f'{len(others):,} more'})" * bool(others)
    return f"{first}{like} {ambiguity.message}".lstrip()


def warn_of(request: Request, trial: Trial) -> None:
    """Report the ambiguities that did not stop the run, each with a command that has been tried."""
    report, untold, told = request.report, list[str](), 0
    for ambiguity in (each for each in report.ambiguities if not each.is_quiet):
        told += bool(ambiguity.files)
        choices = {} if told > _MAX_REPORTED else ambiguity.choices
        if ambiguity.files:
            flags = next((each for each in choices.values() if "labels" not in each or _works(trial, each)), None)
            choices = {"to use it": flags} if flags else {}
        lines = [(what, _line(request.command, flags, again=True)) for what, flags in choices.items()]
        report.unused += (Unused(file, ambiguity.message, lines[0][1] if lines else "") for file in ambiguity.files)
        if told > _MAX_REPORTED and ambiguity.files:
            untold += ambiguity.files
        else:
            hints = [": ".join(line) for line in lines]
            report.warnings += ["; ".join([_sentence(ambiguity), *hints[:1]]), *hints[1:]]
    if untold:
        more = f" and {len(untold) - 20:,} more" * (len(untold) > 20)
        report.warnings.append(f"these files also name the images, and are not used: {', '.join(untold[:20])}{more}")


def _works(trial: Trial, flags: Flags) -> bool:
    try:
        return len(trial(flags)) > 0
    except PixmillError:
        return False


def explain(error: AmbiguityError, command: Command, trial: Trial) -> SourceError:
    """Return an error that lists each working choice, with the counts it would give and the command to run."""
    tried = dict(_tried(error.choices, trial, 2))
    lines = (f"\n  {what} ({counts}):\n    {_line(command, flags)}" for what, (flags, counts) in tried.items())
    other = "\n  for another reading, edit and convert the description that `inspect --describe` prints" * bool(tried)
    return with_readings(SourceError(f"{error}{''.join(lines)}{other}"), [flags for flags, _ in tried.values()])


def with_readings(error: SourceError, choices: list[Flags]) -> SourceError:
    """Attach to an error the flags of the alternatives that it offers, for `inspect --describe`."""
    vars(error)["readings"] = choices
    return error


def _tried(choices: Mapping[str, Flags], trial: Trial, depth: int) -> Iterator[tuple[str, tuple[Flags, str]]]:
    """Yield each choice that works, with its flags and counts.

    A choice that only leads to another `AmbiguityError` is replaced by that error's choices.
    """
    for what, flags in choices.items():
        try:
            if len(listing := trial(flags)):
                yield what, (flags, _counts(listing))
        except AmbiguityError as later:
            further = {
                f"{what}, {each}": {**flags, **more}
                for each, more in later.choices.items()
                if {**flags, **more} != flags
            }
            yield from _tried(further, trial, depth - 1) if depth else ()
        except PixmillError:
            continue


def _counts(listing: Listing) -> str:
    kind, classes = listing.targets.kind, listing.classes
    sizes = np.bincount(listing.splits + 1, minlength=len(SPLITS) + 1)[1:].tolist()
    splits = [f"{name} {count:,}" for name, count in zip(SPLITS, sizes, strict=True) if count]
    noun = ("class", "classes") if kind.balances else ("column", "columns")
    named = f"{counted(len(classes), *noun)} such as {examples(classes, 0)}" if classes else ""
    targets = [named or "no labels"] if kind.is_the_label else [kind.plural, named]
    return "; ".join(filter(None, [counted(len(listing), "image"), *targets, ", ".join(splits)]))


def _line(command: Command, flags: Flags, again: bool = False) -> str:
    rest = {name: value for name, value in flags.items() if name != SOURCES}
    if not (sources := flags.get(SOURCES)):
        return command.with_flags(rest, again)
    out = command.paths[-1:] if command.name != "inspect" else ()
    line = replace(command, paths=[*sources, *out]).with_flags(rest, again)
    if line.startswith("pixmill "):
        return line
    return f"the sources {examples(map(str, sources), len(sources), 12)} {line}".strip()
