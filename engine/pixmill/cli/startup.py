"""Sets the process up, runs the command, and turns pixmill's errors into a message and an exit status."""

import os
import re
import sys
from collections.abc import Iterator
from itertools import pairwise

from pixmill.base.errors import DatasetError, PixmillError, SourceError, UsageError
from pixmill.cli.app import app
from pixmill.cli.output import say
from pixmill.system.processes import end_if_interrupted, exit_when_interrupted


def start() -> None:
    exit_when_interrupted()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        _run(sys.argv[1:])
    except PixmillError as error:
        say(f"error: {error}")
        for tip in _tips(sys.argv[1:], error):
            say(f"tip: {tip}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except Exception:
        end_if_interrupted()  # Ctrl-C during an import can surface as any exception.
        raise


def _run(words: list[str]) -> None:
    if len(words) == 2 and words[0] in ("convert", "append") and not words[1].startswith("-"):
        # Typer would take the one path for OUT, and ask for SRC.
        raise UsageError(f"name the dataset's folder too, as in `pixmill {words[0]} photos out`")
    app(prog_name="pixmill", windows_expand_args=False)  # Sources expand their own wildcards, and no other word may.


def _tips(words: list[str], error: PixmillError) -> Iterator[str]:
    """Yield tips for mistakes that show only in the raw command line, which the rest of pixmill never sees."""
    if isinstance(error, SourceError) and (sides := re.search(r"--size ([0-9]+) ([0-9]+)(?!\S)", " ".join(words))):
        yield f"{sides[2]} was taken for a folder; for a width and a height, write --size {sides[1]}x{sides[2]}"
    if (names := dict(pairwise(words)).get("--classes")) and str(error).startswith(f"{names}: cannot be read"):
        yield "--classes takes a file, with one name on each line"
    if isinstance(error, DatasetError) and words[:1] == ["append"]:
        is_dataset = [os.path.isfile(os.path.join(word, "manifest.json")) for word in words[1:3]]
        if is_dataset == [True, False]:
            yield "the images come first and the dataset last, as in `pixmill append week2 out`"
