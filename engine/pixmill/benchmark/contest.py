"""Times the decoders and the worker counts in turns, so that a busy moment of the machine affects them all alike."""

import math
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from pixmill.base.columns import chunks
from pixmill.base.faults import Fault
from pixmill.benchmark.spool import Spool
from pixmill.benchmark.trials import Contestant, Lap, run_lap, screen
from pixmill.pipeline.execution.governor import Governor
from pixmill.pipeline.execution.pool import Pool, Runner, is_death

_SLICES = 8
_MOST_ROUNDS = 9
_LAPS_A_COUNT = 4


@dataclass
class Score:
    """One decoder's timings, pixel errors and peak memory over the whole sample."""

    taken: Counter[str] = field(default_factory=Counter)
    errors: list[float] = field(default_factory=list)
    peak_memory: int = 0
    laps: dict[int, list[Lap]] = field(default_factory=dict)
    """The laps of each slice of the sample."""

    @property
    def seconds(self) -> float:
        return sum(float(np.median([lap.seconds for lap in laps])) for laps in self.laps.values())

    @property
    def resize_share(self) -> float:
        laps = [lap for several in self.laps.values() for lap in several]
        return sum(lap.resize_seconds for lap in laps) / sum(lap.seconds for lap in laps)


def screen_sample(
    pool: Pool, exact: Contestant, spool: Spool, numbers: Sequence[int], seconds: float
) -> tuple[list[int], Counter[str]]:
    """Return the images that decode, as many as `seconds` allow, and count the reasons why others do not."""
    sound: list[int] = []
    skipped: Counter[str] = Counter()
    worker, deadline = pool.workers[0], time.monotonic() + seconds
    for number in numbers:
        future = worker.submit(screen, exact, spool, number)
        if is_death(future.exception()):
            skipped[Fault.CRASH.reason] += 1
            pool.retire(worker)
            worker = pool.add()
        elif reason := future.result():
            skipped[reason] += 1
        else:
            sound.append(number)
        if sound and time.monotonic() > deadline:
            break
    return sound, skipped


def race_decoders(
    contestants: Sequence[Contestant], spool: Spool, numbers: Sequence[int], seconds: float
) -> list[Score]:
    """Time each decoder on the sample. Each runs in its own process, so that its memory is measured separately."""
    scores = [Score() for _ in contestants]
    with Pool(len(contestants)) as pool:
        entrants = list(zip(contestants, pool.workers, scores, strict=True))
        for contestant, worker, _ in entrants:
            _run_together([worker], contestant, spool, numbers[:1])
        for round_number in _rounds(seconds):
            for part in chunks(len(numbers), math.ceil(len(numbers) / _SLICES)):
                for contestant, worker, score in entrants:
                    (lap,), memory = _run_together([worker], contestant, spool, numbers[part], round_number == 0)
                    score.laps.setdefault(part.start, []).append(lap)
                    score.peak_memory = max(score.peak_memory, memory)
                    if round_number == 0:
                        score.taken += lap.taken
                        score.errors += lap.errors
    return scores


def worker_counts(most: int) -> list[int]:
    return [*(1 << power for power in range((most - 1).bit_length())), most]


def race_workers(
    contestant: Contestant, spool: Spool, numbers: Sequence[int], most: int, seconds: float, rate: float
) -> dict[int, tuple[float, int]]:
    """Return the speed-up and the peak memory of each worker count. One worker does `rate` images a second.

    Every worker renders the same images, so no count meets easier ones than another.
    """
    counts = worker_counts(most)
    length = max(1, round(rate * seconds / (_LAPS_A_COUNT * len(counts))))
    course = np.resize(numbers, length).tolist()
    rates: dict[int, list[float]] = {count: [] for count in counts}
    memory = dict.fromkeys(counts, 0)
    with Pool(most) as pool:
        _run_together(pool.workers, contestant, spool, numbers[:1])
        for _ in _rounds(seconds):
            for count in counts:
                started = time.perf_counter()
                _, peak = _run_together(pool.workers[:count], contestant, spool, course)
                rates[count].append(count / (time.perf_counter() - started))
                memory[count] = max(memory[count], peak)
    return {count: (float(np.median(np.divide(rates[count], rates[1]))), memory[count]) for count in counts}


def _run_together(
    workers: Sequence[Runner], contestant: Contestant, spool: Spool, numbers: Sequence[int], compare: bool = False
) -> tuple[list[Lap], int]:
    """Run a lap on each worker at once. Return the laps, and the peak memory of those workers and this process."""
    with Governor(0, len(workers), lambda: [pid for worker in workers if (pid := worker.pid)]) as governor:
        futures = [worker.submit(run_lap, contestant, spool, numbers, compare) for worker in workers]
        laps = [future.result() for future in futures]
        governor.sample()
    return laps, governor.peak


def _rounds(seconds: float) -> Iterator[int]:
    """Yield round numbers for as long as another round would fit in `seconds`, and at least one."""
    started = time.monotonic()
    for number in range(_MOST_ROUNDS):
        yield number
        if (time.monotonic() - started) * (number + 2) / (number + 1) > seconds:
            return
