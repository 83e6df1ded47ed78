from types import SimpleNamespace

from tqperf.bench import live_run
from tqperf.bench.progress import Follower, followed_by
from tqperf.suites.load import load_suite


def test_a_budgets_seconds_count_only_while_the_suites_own_iterations_are_ahead(monkeypatch):
    clock, told, listener = SimpleNamespace(now=0), [], Follower()
    monkeypatch.setattr(live_run, "time", SimpleNamespace(monotonic=lambda: clock.now))
    listener.doing = lambda activity, *share: told.append(share)
    suite = load_suite("review", ["budget_s=60", "warmup=1", "iterations=4", "rounds=2"])
    live = live_run.LiveRun(None, SimpleNamespace(suite=suite, warnings=[]))
    live.total, live.writer = 10, SimpleNamespace(append=lambda *_: None)

    def measure(round, count, until):
        empty = {"rows": [], "spans": [], "waits": [], "variant": "a", "warmup": False, "timing_log": str}
        live.add(*(SimpleNamespace(round=round, index=index, **empty) for index in range(count)))
        clock.now = until
        live.doing("measuring")

    with followed_by(listener):
        measure(0, 40, until=12)
        measure(1, 1, until=300)
    assert told == [(12, 60, "seconds of the budget"), (6, 10, "iterations")]
