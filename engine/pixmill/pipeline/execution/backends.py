"""Chooses the worker pool: Dask for `--scheduler`, the backend of `joblib.parallel_config`, or local processes."""

import sys

from pixmill.base.display import byte_size, counted
from pixmill.base.observer import Messages
from pixmill.pipeline.execution.governor import affordable_workers
from pixmill.pipeline.execution.pool import Pool
from pixmill.settings.options import RunOptions
from pixmill.system.machine import usable_cores

_LOCAL_BACKENDS = ("LokyBackend", "MultiprocessingBackend", "ThreadingBackend", "SequentialBackend")
"""These only say how many workers run, since each shard needs a process of its own in any case."""


def choose_pool(options: RunOptions, messages: Messages, in_buckets: bool = False) -> Pool:
    """Return the pool that runs the shards. If the sources are `in_buckets`, other hosts need no shared disk."""
    # Nobody can have configured joblib without importing it, and a short run would feel that import.
    if options.scheduler is None and "joblib" not in sys.modules:
        return _local_pool(options, usable_cores(), messages)
    from joblib.parallel import get_active_backend

    from pixmill.pipeline.execution.cluster import DaskPool, JoblibPool

    if options.scheduler is not None:
        return DaskPool.connect(options.scheduler, in_buckets)
    backend, jobs = get_active_backend()
    kind = type(backend).__name__
    if kind == "DaskDistributedBackend":
        return DaskPool(backend.client, owns_client=False, apart=in_buckets)
    if kind not in _LOCAL_BACKENDS:
        return JoblibPool(backend, options.workers or backend.effective_n_jobs(jobs or -1), in_buckets)
    cores = usable_cores()
    configured = 1 if kind == "SequentialBackend" else max(1, cores + 1 + jobs) if jobs and jobs < 0 else jobs
    return _local_pool(options, configured or cores, messages)


def _local_pool(options: RunOptions, by_default: int, messages: Messages) -> Pool:
    wanted = options.workers or by_default
    workers = affordable_workers(wanted, options.memory)
    if workers < wanted:
        messages.warn(f"--memory {byte_size(options.memory)} has room for {counted(workers, 'worker')}")
    return Pool(workers)
