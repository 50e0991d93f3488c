"""A run's progress on standard error: one live line on a terminal, and plain lines elsewhere."""

from __future__ import annotations

import sys
import time
from functools import cached_property
from typing import TYPE_CHECKING

from pixmill.base.display import byte_size, counted, duration
from pixmill.base.observer import Observer, Plan
from pixmill.cli.output import say

if TYPE_CHECKING:
    from rich.live import Live

_LIVE_SECONDS, _PLAIN_SECONDS = 0.2, 10.0
_BAR = 20


class ProgressDisplay(Observer):
    """An observer that prints a run's progress. As a context manager, it removes its live line at the end."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._has_line = False
        self._stage, self._began, self._first, self._shown = "", 0.0, 0, 0.0
        self._is_through = False

    def __enter__(self) -> ProgressDisplay:
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def planned(self, plan: Plan) -> None:
        self.noted(
            f"{counted(plan.images, 'image')}: "
            f"about {byte_size(plan.output_bytes)} of output and {byte_size(plan.scratch_bytes)} of scratch\n"
            f"{counted(plan.workers, 'worker')}, {byte_size(plan.memory)} of memory; "
            f"decoders: {', '.join(plan.decoders)}"
        )

    def noted(self, message: str) -> None:
        if not self._quiet:
            self._clear()
            say(message)

    def warned(self, message: str) -> None:
        self._clear()
        say(f"warning: {message}")

    def advanced(self, stage: str, done: int, total: int, memory: int) -> None:
        now = time.monotonic()
        if stage != self._stage:
            self._stage, self._began, self._first, self._shown = stage, now, done, now
        was_through, self._is_through = self._is_through, done >= total
        if self._quiet or done == self._first or (was_through and self._is_through):
            return
        live = self._live
        if done < total and now - self._shown < (_LIVE_SECONDS if live else _PLAIN_SECONDS):
            return
        self._shown = now
        rate = (done - self._first) / max(now - self._began, 1e-6)
        facts = f"{done:,}/{total:,}  {rate:,.0f}/s  {duration((total - done) / rate)} left  memory {byte_size(memory)}"
        if live:
            self._draw(live, stage, done / total, facts)
        else:
            say(f"{stage} {facts}")

    @cached_property
    def _live(self) -> Live | None:
        """Start the live line. This happens once some work is done, so that Rich loads while the workers are busy."""
        if not sys.stderr.isatty():
            return None
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True)
        if not console.is_interactive:
            return None
        return Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False)

    def _draw(self, live: Live, stage: str, share: float, facts: str) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table
        from rich.text import Text

        line = Table.grid(Column(no_wrap=True), Column(), Column(no_wrap=True, overflow="crop"), padding=(0, 1))
        line.add_row(Text(stage), ProgressBar(total=1, completed=share, width=_BAR), Text(facts))
        live.start()
        live.console.show_cursor()  # A killed run could not restore the cursor.
        live.update(line, refresh=True)
        self._has_line = True

    def _clear(self) -> None:
        if self._has_line and self._live:
            self._live.stop()
            self._has_line = False
