"""Schedules shards on the workers until all are decoded."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from pixmill.base.arrays import Hashes
from pixmill.base.display import byte_size
from pixmill.base.observer import Messages
from pixmill.pipeline.decode.crashes import CrashRecord
from pixmill.pipeline.decode.shards import Span, plan_shards
from pixmill.pipeline.decode.worker import DecodeJob, ShardReport, ShardTask, decode_shard
from pixmill.pipeline.execution.governor import Governor
from pixmill.pipeline.execution.pool import Pool, Runner, WorkerDied
from pixmill.sources.listing import Listing
from pixmill.sources.spool import Spooler
from pixmill.system.processes import Ending


class _Attempt(NamedTuple):
    future: Future[ShardReport]
    task: ShardTask
    shard: Span
    """The task's own span. If the task retries one suspect image, this is the shard that waits for the result."""


class ShardScheduler:
    """Keeps the workers supplied with shards, and retries those whose worker died."""

    def __init__(
        self, job: DecodeJob, listing: Listing, order: Hashes, pool: Pool, governor: Governor, messages: Messages
    ) -> None:
        self._job, self._listing, self._order = job, listing, order
        self._pool, self._governor, self._messages = pool, governor, messages
        self._crashes = CrashRecord(job, listing)
        self._spooler = Spooler(listing, job.scratch)
        self._again: deque[Span] = deque()
        self._queues: dict[Runner, deque[_Attempt]] = {worker: deque() for worker in pool.workers}

    def run(self, todo: list[Span], short: bool) -> Generator[list[tuple[Span, int]], None, None]:
        """Decode the spans in `todo`, and yield lists of newly finished shards, each with its number of rejects.

        `short` asks for small shards; see `plan_shards`.
        """
        planned = plan_shards(todo, self._listing.total_sizes, self._job.recipe, self._job.workers, short)
        with self._spooler:
            while True:
                self._feed(planned)
                running = {queue[0].future: worker for worker, queue in self._queues.items() if queue}
                if not running:
                    return
                self._pool.watch()
                ended = wait(running, timeout=0.5, return_when=FIRST_COMPLETED).done
                yield [*filter(None, (self._collect(running[future]) for future in ended))]

    def _feed(self, planned: Iterator[Span]) -> None:
        """Fill the queues of as many workers as may run, the emptiest first. The others end once theirs are empty."""
        queues, allowed = self._queues, self._governor.allowed
        wanted = [worker for worker in queues if not worker.has_leaked][:allowed]
        for worker in [worker for worker, queue in queues.items() if not queue and worker not in wanted]:
            self._retire(worker)
        while True:
            roomy = [worker for worker in wanted if len(queues[worker]) < self._pool.depth]
            emptiest = min(roomy, key=lambda worker: len(queues[worker]), default=None)
            may_add = len(queues) < allowed and (emptiest is None or bool(queues[emptiest]))
            if emptiest is None and not may_add:
                return
            shard = self._again.popleft() if self._again else next(planned, None)
            if shard is None:
                return
            if emptiest is None or may_add:
                wanted.append(emptiest := self._pool.add())
            self._submit(emptiest, shard, shard)

    def _submit(self, worker: Runner, span: Span, shard: Span, is_trial: bool = False) -> None:
        listing, order = self._spooler.parcel(span.entries), self._order[span.entries]
        task = ShardTask(self._job, span, listing, order, self._crashes.culprits(span), is_trial)
        self._queues.setdefault(worker, deque()).append(_Attempt(worker.submit(decode_shard, task), task, shard))

    def _collect(self, worker: Runner) -> tuple[Span, int] | None:
        """Take the result of `worker`'s oldest task. Return the shard and its number of rejects, if it finished one."""
        attempt = self._queues[worker].popleft()
        try:
            report = attempt.future.result()
        except WorkerDied as death:
            self._recover(worker, attempt, death)
        except MemoryError:
            self._recover(worker, attempt, WorkerDied(Ending.KILLED, "a lack of memory"))
        else:
            if not attempt.task.is_trial:
                self._spooler.release(attempt.shard.entries)
                self._review(report)
                return attempt.shard, report.rejects
            self._again.append(attempt.shard)
        return None

    def _retire(self, worker: Runner) -> None:
        self._pool.retire(worker)
        for waiting in self._queues.pop(worker):
            self._crashes.clear_up(waiting.shard)
            self._again.append(waiting.shard)

    def _recover(self, worker: Runner, attempt: _Attempt, death: WorkerDied) -> None:
        self._retire(worker)
        if death.ending is Ending.KILLED:
            self._governor.killed()
            self._messages.warn("a worker was killed or ran out of memory; its shard runs again, with fewer workers")
        suspect = self._crashes.investigate(attempt.task, attempt.shard, death)
        if suspect is None:
            self._again.append(attempt.shard)
        else:
            self._submit(self._pool.add(), Span(suspect, suspect + 1), attempt.shard, is_trial=True)

    def _review(self, report: ShardReport) -> None:
        governor, budget = self._governor, byte_size(self._governor.budget)
        before = governor.allowed
        governor.review()
        if governor.allowed < before:
            self._messages.warn(f"memory came close to --memory {budget}, so fewer workers ran for a time")
        if report.largest_need > self._job.decode_memory + (16 << 20):
            self._messages.warn(f"an image needs more memory than --memory {budget} leaves; such images run alone")
