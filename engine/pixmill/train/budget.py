"""How much of a dataset a loader may keep in memory."""

from pixmill.system.machine import total_memory

_MOST_WINDOW_BYTES = 1 << 30
_RANKS_PER_MACHINE = 8


def default_memory() -> int:
    """Return half of the memory that the machine and cgroup allow.

    Free memory is not used, since the order of an epoch must not depend on it.
    """
    return total_memory() // 2


def window_batches(memory: int, batch_bytes: int, world_size: int) -> int:
    """Return the number of batches in a shuffle window.

    A rank has up to three windows in memory at once, and shares the machine with other ranks.
    """
    share = memory // (4 * min(world_size, _RANKS_PER_MACHINE))
    return max(1, min(share, _MOST_WINDOW_BYTES) // batch_bytes)
