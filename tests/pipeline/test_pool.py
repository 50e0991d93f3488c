import os
import signal
from contextlib import contextmanager

import pytest

import pixmill
from making import sums
from pixmill.pipeline.execution import pool
from pixmill.pipeline.execution.pool import Worker, WorkerDied
from pixmill.system.processes import Ending
from systems import IS_WINDOWS

pytestmark = pytest.mark.usefixtures("fresh_workers")


@contextmanager
def running_worker():
    worker = Worker()
    try:
        yield worker
    finally:
        worker.stop()


def test_calls_are_answered_in_order_whatever_their_size_and_errors_come_back():
    with running_worker() as worker:
        calls = [worker.submit(bytes, bytes(8 << 20)), worker.submit(int, "x"), worker.submit(len, bytes(8 << 20))]
        assert len(calls[0].result()) == calls[2].result() == 8 << 20
        assert isinstance(calls[1].exception(), ValueError)
        assert not worker.has_leaked
        worker.submit(exec, "import sys; sys.kept = b'x' * (400 << 20)", {}).result()
        assert worker.has_leaked


@pytest.mark.parametrize(
    ("call", "ending", "how"),
    [
        ((os._exit, 0xC0000006 - (1 << 32)), Ending.MAP_FAULT, "status 0xC0000006")
        if IS_WINDOWS
        else ((signal.raise_signal, signal.SIGBUS), Ending.MAP_FAULT, "SIGBUS"),
        ((os._exit, 3), Ending.CRASH, "an exit"),
    ],
)
def test_a_death_gives_its_cause_to_every_waiting_call(call, ending, how):
    with running_worker() as worker:
        for future in (worker.submit(*call), worker.submit(len, bytes(8 << 20))):
            with pytest.raises(WorkerDied) as death:
                future.result(timeout=60)
            assert (death.value.ending, death.value.how) == (ending, how)


def test_a_worker_that_leaks_is_replaced_and_no_shard_is_lost(dump, tmp_path, monkeypatch):
    started = []

    class Leaky(Worker):
        def submit(self, *call):
            if self not in started:
                started.append(self)
            return super().submit(*call)

        def _receive(self):
            value = super()._receive()
            self.has_leaked = self is started[0]
            return value

    whole = pixmill.convert(dump, tmp_path / "whole", size=200, workers=1).out
    monkeypatch.setattr(pool, "Worker", Leaky)
    assert sums(pixmill.convert(dump, tmp_path / "out", size=200, workers=1).out) == sums(whole)
    assert len(started) == 2


def test_a_fresh_worker_finds_the_modules_that_its_parent_finds(tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def answer(): return 42")
    monkeypatch.syspath_prepend(tmp_path)
    with running_worker() as worker:
        assert worker.submit(__import__("only_here").answer).result() == 42
