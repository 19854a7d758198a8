"""Who gets the next free thread. Items wait for events, and the clock is the test's own."""

import queue
import threading
from types import SimpleNamespace

import pytest

from c3.processes import fair_executor
from c3.processes.fair_executor import FairExecutor
from support.faulty_verifiers import wait_until


class Bench:
    def __init__(self, monkeypatch, size, spare=0):
        self.now = 0.0
        monkeypatch.setattr(fair_executor, "time", SimpleNamespace(monotonic=lambda: self.now))
        monkeypatch.setattr(fair_executor, "_POLL_SECONDS", 0.002)
        self.executor = FairExecutor(size, "test", spare)
        self._started, self._ends = queue.SimpleQueue(), {}

    def submit(self, batch, count, owner=None):
        names = [f"{batch}{index}" for index in range(count)]
        self._ends |= {name: threading.Event() for name in names}
        return self.executor.submit(self._run, names, list, owner)

    def _run(self, name, is_abandoned):
        self._started.put(name)
        while not self._ends[name].wait(0.002) and not is_abandoned():
            pass
        return name

    def started(self, count=1):
        return sorted(self._started.get(timeout=60) for _ in range(count))

    def finish(self, name, after=0.0):
        """End an item, and name the one that starts in its place."""
        self.now += after
        self._ends[name].set()
        return self.started()[0]

    def starts_nothing(self):
        with pytest.raises(queue.Empty):
            self._started.get(timeout=0.05)

    def close(self):
        for end in self._ends.values():
            end.set()
        self.executor.close()


@pytest.fixture
def bench(monkeypatch, request):
    bench = Bench(monkeypatch, *request.param)
    yield bench
    bench.close()


@pytest.mark.parametrize("bench", [(1,)], indirect=True)
def test_turns_are_measured_in_time(bench):
    bench.submit("slow", 9)
    assert bench.started() == ["slow0"]
    bench.submit("quick", 9)
    assert bench.finish("slow0", after=10) == "quick0"
    assert bench.finish("quick0", after=0.2) == "quick1"
    assert bench.finish("quick1", after=0.2) == "quick2"
    assert bench.finish("quick2", after=0.2) == "slow1"


@pytest.mark.parametrize("bench", [(4,)], indirect=True)
def test_an_owner_gains_nothing_by_sending_many_batches(bench):
    for batch in "abcdefgh":
        bench.submit(batch, 1, "many")
    assert bench.started(4) == ["a0", "b0", "c0", "d0"]
    bench.submit("x", 9, "one")
    assert [bench.finish(name, after=10) for name in ("a0", "b0", "c0", "x0")] == ["x0", "x1", "e0", "x2"]


@pytest.mark.parametrize("bench", [(2, 4)], indirect=True)
def test_spare_threads_serve_only_those_whom_slow_items_keep_out(bench):
    bench.submit("a", 9, "slow")
    assert bench.started(2) == ["a0", "a1"]
    bench.now += 10
    bench.starts_nothing()
    for batch in "bcd":
        bench.submit(batch, 9, "slow")
    assert bench.started(2) == ["b0", "c0"]
    for owner in "xyz":
        bench.submit(owner, 9, owner)
    bench.starts_nothing()  # Two items are new, so the cores are in use.
    bench.now += 10
    assert bench.started(2) == ["x0", "y0"]
    bench.now += 10
    bench.starts_nothing()


@pytest.mark.parametrize("bench", [(1,)], indirect=True)
def test_cancelling_drops_what_waits_and_tells_what_runs(bench):
    abandoned, kept = bench.submit("a", 9), bench.submit("b", 2)
    assert bench.started() == ["a0"]
    abandoned.cancel()
    assert bench.started() == ["b0"]
    bench.close()
    assert (kept.result(), bench.started()) == (["b0", "b1"], ["b1"])
    bench.starts_nothing()


def test_a_bug_reaches_the_caller_and_idle_threads_end(monkeypatch):
    monkeypatch.setattr(fair_executor, "_LINGER_SECONDS", 0.001)
    executor = FairExecutor(2, "short-lived")
    with pytest.raises(ZeroDivisionError):
        executor.submit(lambda number, _: 1 / number, [1, 0, 2], list).result()
    wait_until(lambda: all(thread.name != "short-lived" for thread in threading.enumerate()))
    assert executor.submit(lambda number, _: 1 / number, [1, 2], sum).result() == 1.5
    assert executor.submit(lambda number, _: 1 / number, [], list).result() == []
