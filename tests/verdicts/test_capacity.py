"""Capacity and the knee, from made-up steps whose servers' costs are known."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import made_profiles
from support.made_runs import run_of

from tqperf.errors import InputError
from tqperf.experiments.tuning_report import tuning_report
from tqperf.profiling.pace import worker_pace
from tqperf.report.publish import render_files
from tqperf.report.render.blocks import plain
from tqperf.report.run import run_report
from tqperf.results.rows import Iteration
from tqperf.verdicts.assessment import assess

STEP = {"workers": 1, "prompts": 5, "trajectories": 4, "pace": 10}  # a worker makes a step in two seconds
SWEEP = {"over": "workers", "values": [1, 2, 4, 8]}


def steps(servers, variant="simple", loads=SWEEP["values"], client_s=0.0, noise=0.0):
    """`servers` has each one's seconds for a number of workers. A step lasts as long as its busiest process."""
    jitter, rows = random.Random(variant), []
    for workers in loads:
        for turn in range(9):
            served = {
                name: {"WRITE": own(workers) * jitter.gauss(1, noise), "LIST": 0} for name, own in servers.items()
            }
            total_s = max(0.5, client_s * workers, *(own["WRITE"] for own in served.values())) * jitter.gauss(1, noise)
            place = {"variant": variant, "scale": f"rl-step/workers={workers}" if len(loads) > 1 else "rl-step"}
            place |= {"payload": "rollout", "bytes": 1, "writers": workers, "calls": 20 * workers}
            place |= {"round": turn // 3, "iteration": turn % 3, "turn": 9 * workers + turn}
            whole = {"stages_s": {"async_kv_batch_put": total_s}, "cpu_by_process_s": {"reader": client_s * workers}}
            rows.append(Iteration(**place, **whole, op="step", total_s=total_s, served_s=served))
            rows.append(Iteration(**place, op="async_kv_batch_put", total_s=0.01, latencies_s=[0.01] * 20 * workers))
    return rows


def assessed(rows, **suite):
    return assess(run_of(rows, **{"step": STEP, "sweep": SWEEP} | suite))


def answer(assessment):
    return [plain(line) for line in run_report(assessment).answer]


@given(st.floats(0, 0.02), st.floats(0.01, 0.2), st.floats(0.5, 50))
def test_a_fixed_cost_and_one_for_each_worker_give_the_workers_that_fill_a_step(fixed_s, each_s, pace):
    (found,) = assessed(steps({"controller": lambda workers: fixed_s + each_s * workers}), job={"pace": pace}).capacity
    assert found.saturates_at_workers == pytest.approx((20 / pace - fixed_s) / each_s)
    assert found.busy_s == pytest.approx(fixed_s + 8 * each_s)
    assert found.extrapolated == (found.saturates_at_workers > 8)


def test_a_cost_that_grows_with_the_square_is_not_taken_for_linear():
    (found,) = assessed(steps({"controller": lambda workers: 0.002 * workers**2})).capacity
    assert (found.exponent, found.saturates_at_workers) == pytest.approx((2, 1000**0.5))


def test_the_answer_names_the_server_and_keeps_what_is_measured_apart():
    servers = {"controller": lambda workers: 0.02 * workers, "storage unit 0": lambda workers: 0.05 * workers}
    found = assessed(steps(servers, client_s=0.5, noise=0.02), job={"workers": 20})
    unit, controller = found.capacity
    assert unit.interval[0] < 40 < unit.interval[1] and controller.interval[0] < 100 < controller.interval[1]
    first, assumed, seen = answer(found)
    assert first.startswith("simple: the storage units saturate first, at about 40 workers, most of all in WRITE.")
    assert "2.0 times your 20" in first and "would help, until the controller saturates at about 100" in first
    assert "10 trajectories a second" in assumed and "extrapolated" in assumed
    assert "knee at 4 workers" in seen and "The clients were the limit" in seen
    assert {"load.png", "report.html"} <= render_files(found).keys()


def test_a_server_that_is_saturated_on_this_host_has_its_knee_where_it_was_predicted():
    found = assessed(steps({"controller": lambda workers: 0.6 * workers}))
    ((curve,), (server,)) = found.load, found.capacity
    assert curve.knee == pytest.approx(server.saturates_at_workers) == 2 / 0.6
    assert (curve.limit, server.extrapolated) == ("controller", False)
    assert [point.per_s for point in curve.points] == pytest.approx([10, 20, 100 / 3, 100 / 3])


def test_loads_that_all_keep_up_have_no_knee():
    found = assessed(steps({"controller": lambda workers: 0.01 * workers}))
    assert (found.load[0].knee, found.load[0].limit) == (None, None)
    assert "keeps up with all 8 workers, at 80 trajectories a second" in answer(found)[-1]


def test_without_the_servers_own_time_no_capacity_is_told():
    assert assessed(steps({})).capacity == []


def tuned(client_s):
    costs = {f"units={units}": 0.08 / units for units in (1, 2, 4)}
    rows = [
        row
        for name, each_s in costs.items()
        for servers in [{"controller": lambda _: 0.01, "storage unit 0": lambda _, each_s=each_s: each_s}]
        for row in steps(servers, name, [1], client_s[name], noise=0.01)
    ]
    variant = {"backend": "SimpleStorage", "config": {}, "settings": {}, "env": {}, "transferqueue": None}
    suite = {"sweep": None, "job": {"workers": 50}, "tolerance": 0.05, "variants": dict.fromkeys(costs, variant)}
    document, data = tuning_report(assessed(rows, **suite), 0)
    return " ".join(plain(line) for line in document.answer[:2]), data["ranking"]


def test_where_times_tie_tuning_ranks_more_units_first_and_says_why():
    text, ranking = tuned({"units=1": 1, "units=2": 1.02, "units=4": 1.03})
    assert [place["variant"] for place in ranking] == ["units=4", "units=2", "units=1"]
    assert (ranking[0]["verdict"], ranking[0]["headroom"]) == ("best", pytest.approx(2, rel=0.03))
    assert "most headroom is units=4" in text and "With units=1, the storage units saturate first, at about 25" in text


def test_headroom_does_not_make_a_slower_variant_the_best():
    text, ranking = tuned({"units=1": 1, "units=2": 1.01, "units=4": 1.5})
    assert [place["variant"] for place in ranking] == ["units=2", "units=1", "units=4"]
    assert "units=4 is slower here, but has more headroom" in text


def test_a_profiles_pace_counts_each_trajectory_once(tmp_path):
    def write(start, keys, names):
        fields = {name: {"type": "torch.int64", "shape": [keys, 1], "bytes": 8 * keys} for name in names}
        return made_profiles.call("kv_batch_put", start, start + 1, "put", keys=keys, fields=fields)

    made_profiles.write(tmp_path, [made_profiles.call("kv_list", 0, 1, "list")], 1)
    with pytest.raises(InputError, match="tells no pace"):
        worker_pace(tmp_path)
    for pid in (2, 3):
        made_profiles.write(tmp_path, [write(start, 5, "abcdef") for start in range(4)], pid)
    made_profiles.write(tmp_path, [write(9, 40, "xy")], 4)
    assert worker_pace(tmp_path) == pytest.approx(20 / 10)
