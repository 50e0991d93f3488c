"""A loader's position in an epoch, and the check that a saved state belongs to this loader."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pixmill.base.errors import UsageError
from pixmill.settings.recipe import check_whole
from pixmill.train.order import Stage


class Cursor:
    """A position in an epoch. Each pass has its own, so one that was abandoned cannot move the loader."""

    def __init__(self, epoch: int, batch: int, window: int, earlier: tuple[Stage, ...] = ()) -> None:
        self.epoch, self.batch = epoch, batch
        self.window = window
        """In batches, or 0 for the whole epoch."""
        self.earlier = earlier
        """What other numbers of ranks have served of this epoch. `batch` counts from the last of them."""
        self.started = False
        self.chosen = False
        """Whether `set_epoch` named this epoch."""


def saved_place(state: Mapping[str, Any], settings: Mapping[str, Any]) -> tuple[int, tuple[Stage, ...]]:
    """Return the epoch of a state and its stages, the last of which was in progress.

    The state must have been saved with these settings. Its world size may differ, and with that its batch size.
    """
    if not isinstance(state, Mapping):
        raise UsageError(f"load_state_dict takes what a loader's state_dict() returned; got {type(state)}")
    state = {"dataset": settings["dataset"], "weights": "none", "earlier": [], **state}  # Early releases lack these.
    if missing := [name for name in ("epoch", "batch", "window", *settings) if name not in state]:
        raise UsageError(f"this state lacks {', '.join(missing)}; pass what a loader's state_dict() returned")
    free = ("world_size", "batch_size") if state["world_size"] != settings["world_size"] else ()
    fixed = {name: now for name, now in settings.items() if name not in free}
    if changes := [f"{name} was {state[name]} and is {now}" for name, now in fixed.items() if state[name] != now]:
        raise UsageError(
            f"the state is that of another loader: {'; '.join(changes)}. "
            "Use the saved settings, or start an epoch afresh with set_epoch"
        )
    try:
        return check_whole("epoch", state["epoch"], 0), (*map(_stage, state["earlier"]), _stage(state))
    except (KeyError, TypeError):
        raise UsageError("this state is damaged; pass what a loader's state_dict() returned") from None


def _stage(saved: Mapping[str, Any]) -> Stage:
    least = {"world_size": 1, "batch_size": 1, "window": 0, "batch": 0}
    return Stage(**{name: check_whole(name, saved[name], lowest) for name, lowest in least.items()})
