"""Handling Ctrl-C in a command that is starting, and in a worker. This module must stay quick to import."""

import signal


def end_silently_when_interrupted() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def ignore_interrupts() -> None:
    """Leave Ctrl-C to the parent of this worker process."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
