"""Pools that run shards on a Dask cluster, or on the caller's joblib backend."""

from __future__ import annotations

import queue
import threading
import time
import uuid
from abc import abstractmethod
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from pixmill.base.display import printable
from pixmill.base.errors import PixmillError, RunError, install_hint
from pixmill.base.faults import Rejected
from pixmill.base.version import __version__
from pixmill.pipeline.decode.worker import DecodeJob
from pixmill.pipeline.execution.no_shared_disk import RemoteResult, run_without_shared_disk
from pixmill.pipeline.execution.pool import Pool, WorkerDied
from pixmill.pipeline.execution.remote import Requirements, run_isolated
from pixmill.sources.listing import Listing
from pixmill.sources.spool import carried
from pixmill.system.processes import Ending

PATIENCE_SECONDS = 60.0
"""How long a cluster may be without workers."""

_CONTINUE = "then run the same command to continue from the finished shards"


class _Slot:
    """Room for one shard in the cluster's queue."""

    pid, has_leaked = None, False

    def __init__(self, pool: RemotePool) -> None:
        self._pool = pool

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        future: Future[Any] = Future()
        needs = self._pool.needs
        if needs.apart:
            (task,) = arguments
            task = replace(task, listing=carried(task.listing, task.job.scratch))
            self._pool.dispatch(future, (run_without_shared_disk, needs, function, task))
        else:
            self._pool.dispatch(future, (run_isolated, needs, function, *arguments))
        return future

    def stop(self) -> None:
        """Do nothing, since a slot owns no process."""

    kill = stop


def _lost(error: BaseException) -> WorkerDied:
    return WorkerDied(Ending.STOPPED, f"a fault of the cluster ({type(error).__name__})")


class RemotePool(Pool):
    """The base of pools whose workers run on other hosts."""

    needs: Requirements
    apart: bool
    depth = 1  # There are more slots than workers.

    @property
    def local_workers(self) -> int:
        return 0

    def _start_worker(self, fork: bool = False) -> _Slot:
        return _Slot(self)

    def prepare(self, job: DecodeJob, listing: Listing) -> None:
        token = job.scratch / f"{uuid.uuid4().hex}.token"
        token.touch()
        firsts = np.unique(listing.source_ids, return_index=True)[1][:32]
        # The parent alone reads a stream, and spools it for the workers.
        firsts = firsts[~listing.is_streamed(firsts)]
        readable = np.array([not isinstance(content, Rejected) for content in listing.parcel(firsts).read()], bool)
        self.needs = Requirements(__version__, dict(job.decoders), token, listing.parcel(firsts[readable]), self.apart)

    def _settle(self, future: Future[Any], value: Any) -> None:
        try:
            value = value.unpack(self.needs.token.parent) if isinstance(value, RemoteResult) else value
        except OSError as error:
            value = error
        if isinstance(value, BaseException):
            future.set_exception(value)
        else:
            future.set_result(value)

    @abstractmethod
    def dispatch(self, future: Future[Any], call: tuple[Any, ...]) -> None:
        """Run `call`, a function and its arguments, on the cluster, and put its result into `future`."""


class DaskPool(RemotePool):
    """Runs shards as tasks on a Dask cluster."""

    def __init__(self, client: Any, owns_client: bool, apart: bool = False) -> None:
        self._client, self._owns_client, self.apart = client, owns_client, apart
        self._pending: dict[Any, Future[Any]] = {}
        self._seen = self._asked = time.monotonic()
        while not (threads := self._threads()):
            time.sleep(0.2)
        super().__init__(2 * threads)  # One shard waits behind each that runs.

    @staticmethod
    def connect(address: str, apart: bool = False) -> DaskPool:
        try:
            from distributed import Client
        except ImportError:
            raise RunError(f"--scheduler needs Dask; {install_hint('dask')}") from None
        try:
            client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError):
            raise RunError(f"{printable(address)}: no Dask scheduler answers; start `dask scheduler` there") from None
        try:
            return DaskPool(client, owns_client=True, apart=apart)
        except BaseException:
            client.close()
            raise

    def _threads(self) -> int:
        try:
            threads = sum(self._client.sync(self._client.scheduler.ncores, callback_timeout=PATIENCE_SECONDS).values())
        except Exception as error:  # Dask has no one kind of error for a lost connection.
            raise RunError(f"the Dask scheduler no longer answers; start it again, {_CONTINUE}") from error
        self._asked = time.monotonic()
        if threads:
            self._seen = self._asked
        elif self._asked - self._seen > PATIENCE_SECONDS:
            raise RunError(f"the Dask cluster has no worker; start `dask worker`, {_CONTINUE}")
        return int(threads)

    def prepare(self, job: DecodeJob, listing: Listing) -> None:
        super().prepare(job, listing)
        try:
            self._client.run(self.needs.check)
        except PixmillError:
            raise
        except Exception as error:
            raise RunError(f"a Dask worker cannot run pixmill ({error!r}); install it on every host") from error

    def dispatch(self, future: Future[Any], call: tuple[Any, ...]) -> None:
        remote = self._client.submit(*call, key=f"pixmill-{uuid.uuid4().hex}")
        self._pending[remote] = future
        remote.add_done_callback(self._collect)

    def _collect(self, remote: Any) -> None:
        try:
            value = remote.result(timeout=PATIENCE_SECONDS)
        except BaseException as error:  # The task returns its own errors, so this is the cluster's failing.
            value = _lost(error)
        with suppress(KeyError):
            self._settle(self._pending.pop(remote), value)

    def watch(self) -> None:
        if time.monotonic() - self._asked > 1:
            self._threads()

    def close(self) -> None:
        super().close()
        pending, self._pending = list(self._pending), {}
        with suppress(Exception):
            if self._owns_client:
                self._client.close(timeout=5)
            elif pending:
                self._client.cancel(pending)


class JoblibPool(RemotePool):
    """Runs shards in rounds of `joblib.Parallel`, which is all that every backend offers."""

    def __init__(self, backend: Any, jobs: int, apart: bool = False) -> None:
        super().__init__(4 * jobs)
        self.apart = apart
        self._parallel = Parallel(jobs, backend, batch_size=1)
        self._waiting: queue.SimpleQueue[tuple[Future[Any], tuple[Any, ...]]] = queue.SimpleQueue()
        self._round: threading.Thread | None = None

    def dispatch(self, future: Future[Any], call: tuple[Any, ...]) -> None:
        self._waiting.put((future, call))

    def watch(self) -> None:
        if not self._waiting.empty() and not (self._round and self._round.is_alive()):
            self._round = threading.Thread(target=self._run_round, daemon=True)
            self._round.start()

    def _run_round(self) -> None:
        calls = [self._waiting.get() for _ in range(self._waiting.qsize())]
        try:
            values = self._parallel(delayed(call[0])(*call[1:]) for _, call in calls)
        except Exception as error:
            values = [_lost(error)] * len(calls)
        self._round = None
        for (future, _), value in zip(calls, values, strict=True):
            self._settle(future, value)
