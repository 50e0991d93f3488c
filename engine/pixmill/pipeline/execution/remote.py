"""The code that runs on another host's worker, under Dask or any joblib backend.

The shard itself runs in a child process, as it does locally. So an image that crashes or hangs is found in the same
way, and never takes down the cluster's own worker.
"""

import multiprocessing
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pixmill.base.display import printable, quoted
from pixmill.base.errors import RunError
from pixmill.base.faults import Rejected
from pixmill.base.version import __version__
from pixmill.imaging import build
from pixmill.pipeline.execution.pool import Worker, is_death
from pixmill.sources.listing import Listing

_IDLE_SECONDS = 10

_lock = threading.Lock()
_idle: dict[Worker, threading.Timer] = {}
"""The idle workers, each with the timer that stops it."""
_passed: set[Path] = set()


@dataclass(frozen=True)
class Requirements:
    """What a host must have before it is given a shard."""

    version: str
    decoders: dict[str, str]
    token: Path
    """A file that the parent made in the scratch folder."""
    samples: Listing
    """Entries that the parent could read."""
    apart: bool = False
    """Whether hosts keep a scratch folder of their own."""

    def check(self) -> None:
        host, here = f"the worker on {socket.gethostname()}", build.available()
        for theirs, ours in (
            (f"pixmill {__version__}", f"pixmill {self.version}"),
            *((here.get(name, f"no {name} decoder"), version) for name, version in self.decoders.items()),
        ):
            if theirs != ours:
                raise RunError(f"{host} has {theirs}, and this run has {ours}; install the same on every host")
        advice = "mount the shared filesystem at the same path on every host"
        if not self.apart and not self.token.exists():
            raise RunError(f"{host} does not see {printable(self.token.parent)}; {advice}")
        for key, content in zip(self.samples.keys, self.samples.read(), strict=True):
            if isinstance(content, Rejected):
                raise RunError(f"{host} cannot read {quoted(key)} of the source; {advice}")


def run_isolated(needs: Requirements, function: Callable[..., Any], *arguments: Any) -> Any:
    """Run `function` in a child process, and return its result.

    An exception is returned as a value, so that no scheduler retries or wraps it.
    """
    try:
        with _lock:
            if needs.token not in _passed:  # A host may have joined since all were checked.
                needs.check()
                _passed.add(needs.token)
            # Dask's workers are daemons, which may not start children. Ours end with their parent anyway.
            process = multiprocessing.current_process()
            was_daemon, process.daemon = process.daemon, False
            try:
                worker, timer = _idle.popitem() if _idle else (Worker(), None)
            finally:
                process.daemon = was_daemon
        if timer:
            timer.cancel()
        future = worker.submit(function, *arguments)
        if is_death(future.exception()) or worker.has_leaked:
            worker.stop()
        else:
            _keep_idle(worker)
        return future.result()
    except Exception as error:
        return error


def _keep_idle(worker: Worker) -> None:
    def end() -> None:
        with _lock:
            if _idle.get(worker) is timer:
                del _idle[worker]
                worker.stop()

    timer = threading.Timer(_IDLE_SECONDS, end)
    timer.daemon = True
    with _lock:
        _idle[worker] = timer
        timer.start()
