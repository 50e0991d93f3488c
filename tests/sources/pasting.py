"""Commands as a user pastes them, taken as far as the scan."""

import re
from dataclasses import replace

import pytest
import typer

from pixmill import SourceError
from pixmill.cli.app import app
from pixmill.pipeline.api import parse_request
from pixmill.settings.command import Command
from pixmill.settings.options import Inputs
from pixmill.settings.recipe import SPLITS, SourceOptions
from pixmill.sources.description.parts import with_roots
from pixmill.sources.scan import scan
from pixmill.system.paths import slashed
from sources.packing import saved
from systems import words_of

COMMANDS = typer.main.get_command(app).commands
_UNSTATED = {"source": SourceOptions(), "layout": "auto"}


def lay_out(root, files):
    """`files` maps each path to its content. An image needs none, since a scan opens no image."""
    for name, content in files.items():
        saved(root / name, content if isinstance(content, str | bytes) else b"")
    return root


def commands_in(text):
    return re.findall(r"pixmill (?:convert|append) .*", text)


def _facts(listing):
    columns = listing.keys, listing.labels.tolist(), listing.splits.tolist(), listing.groups.tolist()
    return listing.targets.kind.task, listing.classes, sorted(zip(*columns, strict=True))


class Pasted:
    def __init__(self, line):
        _, name, *words = words_of(line)
        parsed = COMMANDS[name].make_context(name, words).params
        flags = {flag: value for flag, value in parsed.items() if value not in (None, ())}
        inputs, request = Inputs.of(flags["sources"], **flags), parse_request(flags)
        recipe = request.recipe if request.task else request("detect", 640, "letterbox")
        command = Command(name, [*inputs.sources, flags["out"]], flags)
        listing, self.report = scan(
            inputs.sources, recipe, (), inputs.labels, inputs.label_map, command=command, masks=inputs.masks
        )
        described = scan((), replace(recipe, **_UNSTATED), description=with_roots(self.report.parts))[0]
        assert _facts(described) == _facts(listing), "the description that would be printed reads it otherwise"
        self.classes, self.warnings = listing.classes, "\n".join(self.report.warnings)
        self.further = [*listing.further_fields()]
        self.masks = [key for stated in listing.pixel_fields.values() for key in stated.files.keys if key]
        self.unused = {slashed(each.file): each for each in self.report.unused}
        self.rows = {
            name: ((*SPLITS, None)[split], (*listing.classes, None)[label])
            for name, split, label in zip(listing.names, listing.splits, listing.labels, strict=True)
        }


def choices_of(line, least=2):
    """The commands that a command stops with."""
    with pytest.raises(SourceError) as stop:
        Pasted(line)
    choices = commands_in(str(stop.value))
    assert len(choices) >= least, stop.value
    return choices
