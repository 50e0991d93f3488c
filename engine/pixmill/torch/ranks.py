"""This process's place in a distributed run."""

import torch


def current_rank() -> tuple[int, int]:
    """Return the rank and the world size: 0 and 1 outside a distributed run."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1
