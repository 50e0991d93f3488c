"""Prints text, JSON and tables. Results go to standard output, and everything else to standard error."""

import json
import os
import sys
from collections.abc import Sequence
from itertools import zip_longest
from typing import TextIO

from pixmill.system.shell import is_closed_pipe


def show(text: str, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        if not is_closed_pipe(error):
            raise
        # A reader such as `head` has closed the pipe. The run goes on, and keeps its exit status.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def say(text: str) -> None:
    show(text, sys.stderr)


def show_json(value: object) -> None:
    show(json.dumps(value, indent=2))


def table(rows: Sequence[Sequence[str]], align: str) -> str:
    """Format rows as columns, each aligned left (`<`) or right (`>`).

    No line is wrapped, so that paths can be copied.
    """
    lines = [line for row in rows for line in zip_longest(*(cell.split("\n") for cell in row), fillvalue="")]
    widths = [max(map(_width, column)) for column in zip_longest(*lines, fillvalue="")]
    return "\n".join("  ".join(map(_padded, line, widths, align)).rstrip() for line in lines)


def _padded(text: str, width: int, side: str) -> str:
    padding = " " * (width - _width(text))
    return text + padding if side == "<" else padding + text


def _width(text: str) -> int:
    """Return the columns that `text` takes in a terminal."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
