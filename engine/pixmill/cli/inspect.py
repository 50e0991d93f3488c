"""The `pixmill inspect` command."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from pixmill.base.display import byte_size, counted, duration, examples, printable, quoted
from pixmill.cli.describe import breakdown, class_table
from pixmill.cli.flags import HelpAll, JsonFlag, Quiet, Sources, with_flags
from pixmill.cli.output import say, show, show_json, table
from pixmill.settings.keywords import CONVERT

if TYPE_CHECKING:
    from pixmill.pipeline.inspection import Inspection

_MOST_REJECTS = 3


@with_flags(CONVERT)
def inspect(
    sources: Sources,
    describe: Annotated[bool, Option("--describe", help="Print the source's description, to edit.")] = False,
    as_json: JsonFlag = False,
    quiet: Quiet = False,
    help_all: HelpAll = False,
    **flags: Any,
) -> None:
    """Show how convert would read the sources, and write nothing.

    \b
      pixmill inspect photos
      pixmill inspect photos --describe
      pixmill inspect data --labels data/labels.csv --size 224 --json
    """
    from pixmill.pipeline import describing, inspection

    keywords = {name: value for name, value in flags.items() if value not in (None, ())}
    if describe:
        text, error = describing.describe(sources, keywords)
        show(text.rstrip("\n"))
        if error:
            raise error
        return
    found = inspection.inspect(sources, **keywords)
    if as_json:
        show_json(found.to_json())
    elif not quiet:
        show(_page(found))
    for warning in found.warnings:
        say(f"warning: {warning}")


def _page(found: "Inspection") -> str:
    from pixmill.pipeline.scan_summary import reading_lines

    counts = class_table({**found.to_json(), "box_counts": None, "placeholders": {}})
    used = [name for reading in found.readings for name in reading.files[:3]]
    lines = [
        ("splits", _origin(found)),
        *_listed("examples", [f"{example} ({example.split})" for example in found.examples]),
        ("used", examples(used, sum(len(reading.files) for reading in found.readings)) or "the images alone"),
        *_listed("unused", [f"{printable(unused.file)} {unused.reason}" for unused in found.unused]),
        ("ignored", breakdown(found.ignored)),
        *_listed("missing", [f"{counted(found.missing, 'table row')} with no file"] * bool(found.missing)),
        *_listed("sample", _sample(found)),
        ("time", f"about {duration(found.expected_seconds)} with {counted(found.workers, 'worker')}"),
        ("disk", f"about {byte_size(found.expected_bytes)}"),
    ]
    return "\n".join([*reading_lines(found.readings), *found.notes, "", counts, "", table(lines, "<<")])


def _listed(title: str, texts: list[str]) -> list[tuple[str, str]]:
    return [("" if number else title, text) for number, text in enumerate(texts)]


def _origin(found: "Inspection") -> str:
    if found.stated == found.images:
        return "the source's own"
    return f"the source's own for {found.stated:,}; by --split for the others" if found.stated else "by --split"


def _sample(found: "Inspection") -> list[str]:
    profiles = f", {found.profiles:,} with a colour profile other than sRGB (see --srgb)" if found.profiles else ""
    rejects = [f"{quoted(key)}: {cause}" for key, cause in found.rejects.items()][:_MOST_REJECTS]
    return [f"{counted(found.sampled, 'image')} decoded, {len(found.rejects):,} rejected{profiles}", *rejects]
