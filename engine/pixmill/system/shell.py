"""Quoting commands for this system's shell, and recognising a closed pipe."""

import errno
import shlex
import subprocess
import sys
from collections.abc import Iterable

_PLAIN_IN_CMD = frozenset("abcdefghijklmnopqrstuvwxyz0123456789-_.:=\\/")


def command_line(words: Iterable[str]) -> str:
    if sys.platform == "win32":
        # `list2cmdline` quotes only for spaces, and the shell also obeys signs such as ^ and |.
        lines = (subprocess.list2cmdline([word]) for word in words)
        return " ".join(line if line[0] == '"' or set(line.lower()) <= _PLAIN_IN_CMD else f'"{line}"' for line in lines)
    return shlex.join(words)


def is_closed_pipe(error: OSError) -> bool:
    """Return whether a write failed because its reader has gone. Windows calls that an invalid argument."""
    return isinstance(error, BrokenPipeError) or (sys.platform == "win32" and error.errno == errno.EINVAL)
