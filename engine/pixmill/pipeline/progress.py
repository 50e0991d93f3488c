"""Reports a run's progress and messages, and records its time by stage and its peak memory."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pixmill.base.display import byte_size
from pixmill.base.observer import Messages
from pixmill.pipeline.execution.governor import Governor
from pixmill.pipeline.scan_summary import summarise_scan
from pixmill.pipeline.summary import Summary
from pixmill.sources.listing import Listing
from pixmill.sources.report import ScanReport
from pixmill.store.manifest import Manifest


class Progress:
    """Passes a run's messages and progress to its observer, and builds its `Summary`."""

    def __init__(self, messages: Messages, governor: Governor, started: float) -> None:
        self.messages, self.note, self.warn = messages, messages.note, messages.warn
        self._governor, self._workers, self._started = governor, governor.allowed, started
        self._stages = defaultdict(float, start=time.monotonic() - started)
        self._report = ScanReport()

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._stages[name] += time.monotonic() - began

    def advance(self, stage: str, done: int, total: int) -> None:
        self.messages.observer.advanced(stage, done, total, self._governor.current)

    def tell(self, listing: Listing, report: ScanReport) -> None:
        self._report = report
        if report.readings:
            self.note(summarise_scan(listing, report))
        for note in report.notes:
            self.note(note)
        for warning in report.warnings:
            self.warn(warning)

    def summary(self, out: Path, datasets: dict[Path, Manifest], decoded: int = 0, written: bool = False) -> Summary:
        self._governor.sample()
        peak, budget = self._governor.peak, self._governor.budget
        if peak > budget:
            self.warn(f"memory peaked at {byte_size(peak)}, above --memory {byte_size(budget)}")
        return Summary(
            out=out,
            datasets=datasets,
            decoded=decoded,
            ignored=dict(self._report.ignored.most_common()),
            missing=len(self._report.missing or ()),
            warnings=tuple(self.messages.warnings),
            seconds=time.monotonic() - self._started,
            peak_memory=peak,
            workers=self._workers,
            written=written,
            stages=dict(self._stages),
        )
