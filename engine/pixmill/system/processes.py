"""Portable child processes: starting one, limiting its CPU time, handling signals, and learning how it ended."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NoReturn, cast

if sys.platform == "win32":
    from pixmill.system import windows
else:
    import resource

FORK_IS_SAFE = sys.platform == "linux"
"""Whether a process without threads can fork. Outside Linux, system libraries do not survive a fork."""

_ENVIRONMENT = {
    "OPENBLAS_NUM_THREADS": "1",  # Each child has one core.
    "PYTHONFAULTHANDLER": "",  # Its parent reports a crash, with no traceback.
}
_SPAWNED = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    "from pixmill.system.processes import _run_spawned; _run_spawned(sys.argv[1])"
)
_children = threading.Lock()
"""Starting a child also reaps those that have ended, which would hide their status from another thread's wait."""


class Ending(Enum):
    """The reason that a process ended unexpectedly."""

    CRASH = auto()
    DEADLINE = auto()
    KILLED = auto()
    """It was killed, as the system does when memory runs out."""
    STOPPED = auto()
    """A person or another program stopped it."""
    MAP_FAULT = auto()
    """The disk under a mapped file is full or failing."""


_ENDINGS: dict[int, Ending]
"""Maps an exit status to its reason."""
if sys.platform == "win32":
    _ENDINGS = {
        windows.OUT_OF_TIME: Ending.DEADLINE,
        0xC0000017: Ending.KILLED,  # STATUS_NO_MEMORY
        0xC000012D: Ending.KILLED,  # STATUS_COMMITMENT_LIMIT
        0xC000013A: Ending.STOPPED,  # STATUS_CONTROL_C_EXIT
        signal.SIGTERM: Ending.STOPPED,
        0xC0000006: Ending.MAP_FAULT,  # STATUS_IN_PAGE_ERROR
    }
    _KEYBOARD_SIGNALS = signal.SIGINT, signal.SIGBREAK
else:
    _ENDINGS = {
        -signal.SIGPROF: Ending.DEADLINE,
        -signal.SIGKILL: Ending.KILLED,
        -signal.SIGTERM: Ending.STOPPED,
        -signal.SIGHUP: Ending.STOPPED,
        -signal.SIGBUS: Ending.MAP_FAULT,
    }
    _KEYBOARD_SIGNALS = (signal.SIGINT,)


class _Spawned:
    """A child in a fresh interpreter.

    A joblib process would start two helpers too, and all three would import joblib.
    """

    def __init__(self, function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
        pipes = {number: each.fileno() for number, each in enumerate(arguments) if isinstance(each, Connection)}
        others = [None if number in pipes else each for number, each in enumerate(arguments)]
        call = pickle.dumps((os.getpid(), function, others, pipes)).hex()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _SPAWNED, call, *map(str, sys.path)],
            stdin=subprocess.DEVNULL,
            pass_fds=[*pipes.values()],
            env={**os.environ, **_ENVIRONMENT},
        )
        self.pid = self._process.pid

    @property
    def exitcode(self) -> int | None:
        return self._process.poll()

    def is_alive(self) -> bool:
        return self.exitcode is None

    def join(self) -> None:
        self._process.wait()


def _run_spawned(call: str) -> None:
    parent, function, arguments, pipes = pickle.loads(bytes.fromhex(call))
    for number, descriptor in pipes.items():
        arguments[number] = Connection(descriptor)
    _run_child(parent, function, tuple(arguments))


Child = BaseProcess | _Spawned


def wait_for_ending(process: Child) -> tuple[Ending, str]:
    """Wait for a child that is exiting, and return the reason with the name of its signal or status."""
    with _children:
        process.join()
    status = process.exitcode or 0
    names = {-each.value: each.name for each in signal.Signals}
    return _ENDINGS.get(status, Ending.CRASH), names.get(status, f"status 0x{status:X}" if status > 255 else "an exit")


def set_cpu_deadline(seconds: float) -> None:
    """End this child once it has used `seconds` more of CPU time, even where it is stuck in C. 0 lifts that."""
    if sys.platform == "win32":
        windows.set_cpu_deadline(seconds)
    else:
        signal.setitimer(signal.ITIMER_PROF, seconds)


def start_child(function: Callable[..., None], *arguments: Any, fork: bool) -> Child:
    """Run `function` in a process that ignores Ctrl-C, leaves no core file, and ends when this one does.

    Two-way pipes may be among the `arguments`.
    """
    if sys.platform == "win32":
        return windows.start_watched(partial(_start, False), function, *arguments)
    # The child inherits the mask, so Ctrl-C cannot catch it half started.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _KEYBOARD_SIGNALS)
    try:
        return _start(True, function, *arguments) if fork else _Spawned(function, arguments)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _start(fork: bool, function: Callable[..., None], *arguments: Any) -> BaseProcess:
    call: dict[str, Any] = {"target": _run_child, "args": (os.getpid(), function, arguments), "daemon": True}
    if sys.platform != "win32" and fork:
        process: BaseProcess = multiprocessing.get_context("fork").Process(**call)
    else:
        # Unlike the standard library's, joblib's processes do not run the caller's script again.
        from joblib.externals.loky.backend import get_context

        process = get_context("loky").Process(**call, env=_ENVIRONMENT)
    with _children:
        process.start()
    return process


def kill_child(process: Child) -> None:
    """Kill a child if it is still alive. joblib's processes lack a `kill` that works."""
    with _children, suppress(ProcessLookupError):
        if process.pid and process.is_alive():
            if sys.platform == "win32":
                windows.terminate(cast(BaseProcess, process), signal.SIGTERM)
            else:
                os.kill(process.pid, signal.SIGKILL)


def _run_child(parent: int, function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    for number in _KEYBOARD_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_follow_parent, args=(parent,), daemon=True).start()
    if sys.platform != "win32":
        for number in (signal.SIGPROF, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    function(*arguments)


def _follow_parent(parent: int) -> None:
    if sys.platform == "win32":  # An orphan keeps its parent's number.
        cast(BaseProcess, multiprocessing.parent_process()).join()
    else:
        while os.getppid() == parent:
            time.sleep(0.1)
    os._exit(1)


def exit_when_interrupted() -> None:
    """Have Ctrl-C and a request to end raise `SystemExit`, with the status that a shell would give."""
    for number in (*_KEYBOARD_SIGNALS, signal.SIGTERM):
        signal.signal(number, _interrupt)
    # Raised in a finaliser or a callback, the exit would be printed and then forgotten.
    sys.unraisablehook = _on_unraisable


def _on_unraisable(found: Any) -> None:
    end_if_interrupted()
    sys.__unraisablehook__(found)


def end_if_interrupted() -> None:
    for number in (*_KEYBOARD_SIGNALS, signal.SIGTERM):
        if signal.getsignal(number) == signal.SIG_DFL:
            os._exit(128 + number)


def _interrupt(number: int, _: object) -> NoReturn:
    # A second signal ends the process at once, which is as safe as any other crash.
    signal.signal(number, signal.SIG_DFL)
    raise SystemExit(128 + number)
