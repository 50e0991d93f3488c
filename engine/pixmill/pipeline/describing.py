"""`pixmill inspect --describe`: the description by which a conversion would read the sources."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pixmill.base.errors import PixmillError, SourceError
from pixmill.pipeline.api import parse_inputs, parse_request
from pixmill.pipeline.lineage import Lineage
from pixmill.pipeline.listing import recipe_for
from pixmill.pipeline.run_context import Sources
from pixmill.settings.command import Command
from pixmill.sources.description.parts import with_roots
from pixmill.sources.description.syntax import to_yaml
from pixmill.sources.report import SOURCES
from pixmill.targets.kinds import FOUND_UNASKED

_PLAINEST: list[dict[str, Any]] = [
    {"task": "class", "label_column": "none", "labels": None, "masks": None, "layout": layout}
    for layout in ("auto", "classes")
]


def describe(source: Any, keywords: Mapping[str, Any]) -> tuple[str, PixmillError | None]:
    """Return the description as YAML, and None. If a conversion would stop, return a draft to edit, and the error."""
    try:
        return _describe(source, keywords), None
    except SourceError as error:
        for flags in [*vars(error).get("readings", ()), *_PLAINEST]:
            rest = {
                name: value for name, value in {**keywords, **flags}.items() if name != SOURCES and value is not None
            }
            with suppress(PixmillError):
                text = _describe(flags.get(SOURCES, source), rest)
                return f"# A draft: pixmill could not tell how to read the source. Check each line.\n{text}", error
        raise


def _describe(source: Any, keywords: Mapping[str, Any]) -> str:
    inputs = parse_inputs(source, keywords)
    lineage = Lineage.of(inputs.sources, parse_request(keywords))
    sources = Sources(Command("inspect", inputs.sources, keywords), inputs, ())
    return to_yaml(with_roots(sources.scan(recipe_for(lineage.request, FOUND_UNASKED), lineage.known_classes)[1].parts))
