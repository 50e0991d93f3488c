"""The `pixmill` command. It imports next to nothing until Ctrl-C can no longer print a traceback."""

import atexit
import gc

from pixmill.system.interrupts import end_silently_when_interrupted


def main() -> None:
    end_silently_when_interrupted()
    # Searching the imported modules for garbage, while they load and again at the exit, takes a third of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from pixmill.cli.startup import start

    start()
