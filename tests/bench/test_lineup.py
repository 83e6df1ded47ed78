"""Variants that are alive together keep their data apart."""

import pytest
from support.suites import write_suite

from tqperf.bench.cycle import Cycle
from tqperf.bench.job import Job
from tqperf.bench.lap import Lap
from tqperf.errors import MeasurementError
from tqperf.suites.load import load_suite
from tqperf.suites.schema import BACKENDS


@pytest.mark.system
@pytest.mark.parametrize("backend", BACKENDS)
def test_two_variants_hold_the_same_keys_at_once_and_the_others_data_would_not_pass(backend, tmp_path, ray_address):
    failures = []

    class Interleaved(Cycle):
        def play(self, lineup, trial, record, perform):
            laps = [Lap(session, session.group.workloads[0], 0, 1, 0) for session in lineup.sessions.values()]
            first, second = (list(self.steps(lap)) for lap in laps)
            # Both write before either reads, and one has cleared its keys before the other reads.
            for step in (*first[:2], *second[:2], *first[2:], *second[2:]):
                step.action()
            for step in first[:2]:
                step.action()
            (a, b), work = (lap.session for lap in laps), laps[0].work
            a.call("Expecting", a.readers, "expect", work, 0, 0, f"{b.variant.name}/{work.scale}/0")
            with pytest.raises(MeasurementError) as caught:
                first[3].action()
            failures.append(str(caught.value))

    suite = load_suite(write_suite(tmp_path, {name: {"backend": backend} for name in "ab"}))
    with Job(suite, Interleaved(), ray_address=ray_address) as job:
        assert job.run().run.outcome.errors == []
    (failure,) = failures
    assert "Wrong data in key" in failure
