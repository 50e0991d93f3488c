"""Recovers from a worker's death, by finding the image that caused it or by retrying the shard."""

from collections import Counter
from functools import partial

import numpy as np

from pixmill.base.display import quoted
from pixmill.base.errors import RunError
from pixmill.base.faults import Fault
from pixmill.pipeline.decode.shards import DRAFT_SUFFIX, Span
from pixmill.pipeline.decode.worker import FLIGHT, DecodeJob, ShardTask
from pixmill.pipeline.execution.pool import WorkerDied
from pixmill.sources.listing import Listing
from pixmill.system.files import retry_while_held
from pixmill.system.processes import Ending

_MOST_DEATHS = 12


class CrashRecord:
    """Tracks worker deaths, and the images that caused them.

    An image is rejected only after it has also crashed or hung a fresh worker that did nothing else.
    """

    def __init__(self, job: DecodeJob, listing: Listing) -> None:
        self._job, self._listing = job, listing
        self._culprits: dict[int, Fault] = {}
        self._deaths: Counter[Span] = Counter()

    def culprits(self, span: Span) -> dict[int, Fault]:
        return {index - span.start: fault for index, fault in self._culprits.items() if span.start <= index < span.stop}

    def investigate(self, task: ShardTask, shard: Span, death: WorkerDied) -> int | None:
        """Record a worker's death during `task`. Return the index of an image to retry alone, or None."""
        suspect, ending = self.clear_up(task.span), death.ending
        if ending is Ending.MAP_FAULT:
            raise RunError(
                f"{self._job.scratch}: a worker could not write to its buffer; the disk is full or failing. "
                "Make room, then run the same command to continue"
            )
        blames_image = suspect is not None and ending in (Ending.CRASH, Ending.DEADLINE)
        if blames_image and task.is_trial:
            self._culprits[task.span.start] = Fault.TIMEOUT if ending is Ending.DEADLINE else Fault.CRASH
            del self._deaths[shard]
            return None
        self._deaths[shard] += 1
        if self._deaths[shard] > _MOST_DEATHS:
            key = quoted(self._listing.keys[shard.start if suspect is None else suspect])
            advice = (
                "give the run more memory or lower --max-pixels" if ending is Ending.KILLED else "check the machine"
            )
            raise RunError(
                f"workers keep ending by {death.how} at or after {key}; {advice}. "
                "Finished shards are kept for the next run"
            )
        return suspect if blames_image else None

    def clear_up(self, span: Span) -> int | None:
        """Remove what the dead worker left, and return the entry that it was decoding."""
        path = span.file(self._job.scratch, FLIGHT)
        try:
            position = int(np.load(path)[0])
        except (OSError, ValueError, EOFError):
            position = -1
        for leftover in (path, *self._job.scratch.glob(f"{span.start}-{span.stop}.*{DRAFT_SUFFIX}")):
            retry_while_held(partial(leftover.unlink, missing_ok=True))
        return span.start + position if position >= 0 else None
