"""Follows a page of the manual from top to bottom, in this process."""

import gc
import re
import shlex
import shutil
from collections.abc import Sized
from pathlib import Path

import pytest
from typer.main import get_command

import pixmill
from pixmill.cli.app import app

ROOT = Path(__file__).resolve().parents[1]
# A Python block, a line of an indented block, or a table's cell.
STEP = re.compile(r"^```python\n((?s:.*?))^```|^    (pixmill .*|make run\b.*)|\| `(pixmill .*?)` \|", re.MULTILINE)
# Capitals mark a synopsis. The rest downloads something, or changes the user's machine.
NOT_RUN = re.compile(r"\b(SRC|OUT|DEST)\b|pixmill (--)?install|--check-labels|--model|pretrained=True")
SMALLER = {
    "sample": ["--count", "40", "--size", "40x30"],
    "bench": ["--count", "4", "--seconds", "1", "--workers", "1"],
}
COMMANDS = get_command(app).commands


def follow(text):
    """Returns the number of steps that ran."""
    names, steps = {}, [match for match in STEP.finditer(text.replace("\\\n", "")) if not NOT_RUN.search(match[0])]
    for match in steps:
        if not match[1]:
            line = "pixmill convert photos out/dataset" if match[0].startswith("    make") else match[2] or match[3]
            _run(names, *shlex.split(line.replace("\\|", "|"), comments=True)[1:])
            continue
        for library in re.findall(r"torchvision|torch", match[1]):
            pytest.importorskip(library)
        exec(match[1], names)
    return len(steps)


def _run(names, name, *words):
    """A page's conversions are often alternatives, so each finds its folder empty."""
    command = COMMANDS[name]
    with command.make_context(name, [*words, *SMALLER.get(name, [])]) as context:
        given = context.params
        if name == "sample" or (name == "convert" and not given["restart"]):
            _remove(Path(given.get("folder") or given["out"]), names)
        command.invoke(context)
    if name in ("convert", "append", "edit"):
        assert pixmill.verify(given["out"])


def _remove(path, names):
    """The page's datasets, loaders and maps go first, for Windows removes no file that is open."""
    if path.is_dir():
        for name in [name for name, value in names.items() if isinstance(value, Sized) and name != "__builtins__"]:
            del names[name]
        gc.collect()
        shutil.rmtree(path)
