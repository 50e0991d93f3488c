"""Setting the process up, running what was asked for, and giving the exit status."""

import os
import sys

from pixmill.base.errors import PixmillError, UsageError
from pixmill.cli.app import app
from pixmill.cli.output import say
from pixmill.cli.tips import tips
from pixmill.system.processes import end_if_interrupted, exit_when_interrupted


def start() -> None:
    exit_when_interrupted()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        _run(sys.argv[1:])
    except PixmillError as error:
        say(f"error: {error}")
        for tip in tips(sys.argv[1:], error):
            say(f"tip: {tip}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except Exception:
        end_if_interrupted()  # A library that was cut off while it loaded raises what it likes.
        raise


def _run(words: list[str]) -> None:
    if len(words) == 2 and words[0] in ("convert", "append") and not words[1].startswith("-"):
        # Typer would take it for OUT, and ask for SRC.
        raise UsageError(f"name the dataset's folder too, as in `pixmill {words[0]} photos out`")
    app(prog_name="pixmill", windows_expand_args=False)  # Sources expand their own wildcards, and no other word may.
