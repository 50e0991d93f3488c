"""Measuring the cores and memory that this process may use, within the limits of its cgroup.

On Linux, what every run asks for is read from /proc, which takes less time than importing psutil.
"""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

BUILDS_WITH_CC = sys.platform != "win32"
"""Whether pip compiles a package with the compiler that `CC` names. On Windows it takes MSVC, and other flags."""

_CGROUPS = Path("/sys/fs/cgroup")
_MEMORY_INFO = Path("/proc/meminfo")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroup_folders("cpu"):
        limit = _words(folder / "cpu.max") or _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
        if len(limit) == 2 and limit[0].isdigit():
            cores = min(cores, math.ceil(int(limit[0]) / int(limit[1])))
    return max(1, cores)


def free_memory() -> int:
    """Return the bytes that can be allocated without swapping. The file cache counts as free."""
    free = _available_memory()
    for folder, limit in _memory_limits():
        words = _words(folder / "memory.stat")
        stat = dict(zip(words[::2], words[1::2], strict=False))
        used = sum(int(stat.get(name, 0)) for name in ("anon", "shmem", "total_rss", "total_shmem"))
        free = min(free, max(0, limit - used))
    return free


def _available_memory() -> int:
    words = _words(_MEMORY_INFO)
    if "MemAvailable:" in words and (kibibytes := int(words[words.index("MemAvailable:") + 1])):
        return min(kibibytes, int(words[words.index("MemTotal:") + 1])) << 10
    import psutil

    return psutil.virtual_memory().available


def total_memory() -> int:
    import psutil

    return min([psutil.virtual_memory().total, *(limit for _, limit in _memory_limits())])


def _memory_limits() -> Iterator[tuple[Path, int]]:
    for folder in _cgroup_folders("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):  # Past `high`, a process all but stops.
            if (limit := _words(folder / name)) and limit[0].isdigit():
                yield folder, int(limit[0])


def default_budget() -> int:
    return free_memory() // 2


def keep_freed_memory() -> None:
    """Make glibc reuse freed blocks, since fresh pages are slow to get.

    It returns to the system at once any block that is larger than all it has freed so far, so this frees a large one.
    """
    bytes(24 << 20)


def private_memory(pid: int) -> int:
    """Return a process's resident bytes without its mapped files, which the kernel can drop, or 0 if it has ended."""
    if sys.platform == "darwin":
        return _footprint(pid)
    if sys.platform == "linux":
        pages = _words(Path(f"/proc/{pid}/statm"))  # The size, what is resident, and how much of that is of files.
        return (int(pages[1]) - int(pages[2])) * os.sysconf("SC_PAGE_SIZE") if pages else 0
    import psutil

    try:
        info = psutil.Process(pid).memory_info()
    except psutil.Error:
        return 0
    if sys.platform == "win32":  # The one has mapped files in it, and the other bytes that were never touched.
        return int(min(info.rss, info.vms))
    return int(info.rss - getattr(info, "shared", 0))


def _footprint(pid: int) -> int:
    """Return macOS's memory footprint of a process, which leaves out mapped files. psutil lacks it."""
    import ctypes

    usage = (ctypes.c_uint64 * 12)()  # A `rusage_info_v0`, whose tenth word is `ri_phys_footprint`.
    return 0 if ctypes.CDLL(None).proc_pid_rusage(pid, 0, usage) else int(usage[9])


def core_loads(seconds: float) -> list[float]:
    """Return how busy each of the machine's cores is, from 0 to 1, over the next `seconds`."""
    import psutil

    return [percent / 100 for percent in psutil.cpu_percent(seconds, percpu=True)]


def fetched_bytes() -> int | None:
    """Return the bytes that this process has read from disk and not from the cache, or None if that is unknown."""
    if sys.platform == "win32":  # It counts the cache's bytes too.
        return None
    import psutil

    try:
        return psutil.Process().io_counters().read_bytes
    except (AttributeError, psutil.Error, OSError, RuntimeError, ValueError):
        return None


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """Yield the process's cgroup and its ancestors, in version 1 or 2. A limit on any of them applies."""
    for line in _words(_MEMBERSHIP):
        _, _, rest = line.partition(":")
        controllers, _, path = rest.partition(":")
        if not controllers or controller in controllers.split(","):
            inner = Path(path.lstrip("/"))
            # Controllers that share a mount may be listed in another order than its name has.
            mounts = {controllers, ",".join(sorted(controllers.split(","))), controllers and controller}
            yield from (_CGROUPS / mount / level for mount in mounts for level in (inner, *inner.parents))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
