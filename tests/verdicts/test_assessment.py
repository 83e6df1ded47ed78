import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from support.made_runs import iterations, run_of

from tqperf.results.rows import Ceiling, Iteration
from tqperf.results.run import Outcome
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.compare import ONE_ROUND

STEADY = {"rounds": 4, "noise": 0.02}


def test_later_variants_are_compared_with_the_suites_first_that_has_results():
    rows = iterations("new", stages={"merge": 2}, **STEADY) + iterations("old", **STEADY)
    found = assess(run_of(rows, variants={"broken": {}, "old": {}, "new": {}}))
    by_op = {comparison.op: comparison for comparison in found.comparisons}
    get = by_op["get"]
    assert (get.a.variant, get.b.variant, get.verdict, get.stage) == ("old", "new", "slower", "merge")
    assert get.ratio == pytest.approx(183 / 150, rel=0.02)
    assert sum(get.stage_deltas_s.values()) == pytest.approx(get.b.total_s - get.a.total_s)
    assert by_op["put"].verdict == "same"
    assert found.warnings == []


def test_cells_of_different_sizes_are_never_compared():
    found = assess(run_of(iterations("a") + iterations("b", bytes=2**28 + 1)))
    assert found.comparisons == []
    assert "payload sizes differ" in found.warnings[0]


def test_a_side_without_probes_gives_a_verdict_but_no_stage():
    found = assess(run_of(iterations("a", rounds=2) + iterations("b", slower=2, rounds=2, probes=False)))
    assert {(each.verdict, each.stage, len(each.stage_deltas_s)) for each in found.comparisons} == {("slower", None, 0)}


def test_one_round_gives_no_verdict_of_change_and_no_interval_for_a_stage():
    found = assess(run_of(iterations("a", noise=0.01) + iterations("b", slower=2, noise=0.01)))
    stages = [own for each in found.comparisons for own in each.stage_verdicts.values()]
    assert {each.verdict for each in found.comparisons} == {"inconclusive"} and ONE_ROUND in found.warnings
    assert {own.interval_s for own in stages} == {None} and not {own.verdict for own in stages} & {"slower", "faster"}


def test_warnings_add_instability_and_retries_to_the_runs_own():
    rows = iterations("a", noise=0.8, rounds=3) + iterations("a", "tiny", retries=2)
    own, unstable, retried, *_ = assess(run_of(rows, outcome=Outcome(status="ok", warnings=["own"]))).warnings
    assert own == "own"
    assert "unstable" in unstable
    assert "tiny" not in unstable
    assert "4 of 4 iterations of a put at tiny had hidden retries" in retried


def sweep(costs, values, seed=0, over="samples", drift=0.05):
    random, rows = np.random.default_rng(seed), []
    for value in values:
        shared = random.lognormal(0, drift)
        for at in range(5):
            stages = {name: cost(value) * shared * random.lognormal(0, 0.15) for name, cost in costs.items()}
            size = {"writers": value, "readers": value} if over == "clients" else {over: value}
            names = {"variant": "v", "scale": f"s{value}", "payload": "dense", "op": "put", "bytes": value}
            rows.append(
                Iteration(**names, **size, round=0, iteration=at, total_s=sum(stages.values()), stages_s=stages)
            )
    return assess(run_of(rows, sweep={"over": over, "values": values}))


def flagged(assessment):
    return [stage.stage for line in assessment.growth for stage in line.superlinear]


@pytest.mark.parametrize("over", ["samples", "fields", "length", "clients"])
@pytest.mark.parametrize("values", [[1, 2, 4, 8], [16, 1, 4]])
def test_a_square_on_top_of_fixed_and_linear_costs_is_flagged_in_its_stage(over, values):
    found = sweep({"key_gen": lambda x: 2 + x + x * x, "transfer": lambda x: 9 * x}, values, over=over)
    assert flagged(found) == ["key_gen"]
    assert any(f"Stage key_gen of v put (dense) grows faster than linearly with {over}" in w for w in found.warnings)


def test_noisy_linear_growth_is_not_flagged():
    costs = {"key_gen": lambda x: x, "transfer": lambda x: 3 * x, "notify": lambda x: 2}
    assert not any(flagged(sweep(costs, [1, 2, 4, 8], seed)) for seed in range(60))


def test_a_square_too_small_to_matter_is_not_flagged():
    found = sweep({"key_gen": lambda x: x * x / 1000, "transfer": lambda x: x}, [1, 2, 4, 8])
    assert flagged(found) == []
    assert found.growth[0].stages[0].exponent == pytest.approx(2, abs=0.2)


def test_a_cost_per_unit_that_rises_once_is_not_flagged():
    assert flagged(sweep({"transfer": lambda x: x * (2 if x > 4 else 1)}, [1, 4, 16, 64], drift=0)) == []


CEILINGS = [
    Ceiling(kind=kind, bytes=2**28, gbit_per_s=rate, source="a", target="b")
    for kind, rate in (("tcp", 50.0), ("memcpy", 100.0))
]


@pytest.mark.parametrize(("transport", "ceiling"), [("tcp", 50), ("zmq", 50), ("shm", 100)])
def test_transfer_is_a_share_of_the_ceiling_of_its_transport(transport, ceiling):
    shares = {
        share.op: share.share for share in assess(run_of(iterations(transport=transport), ceilings=CEILINGS)).shares
    }
    assert shares == pytest.approx({"put": 2**31 / 0.07e9 / ceiling, "get": 2**31 / 0.1e9 / ceiling})


def test_plain_ray_uses_the_network_only_to_get_from_another_node():
    def ceilings(reader):
        rows = iterations(transport="ray", nodes={"writer": "a", "reader": reader})
        return [share.ceiling for share in assess(run_of(rows, ceilings=CEILINGS)).shares]

    assert (ceilings("a"), ceilings("b")) == (["memcpy", "memcpy"], ["memcpy", "tcp"])


def test_rdma_transfer_is_a_share_of_the_rate_that_its_ports_state():
    rows = iterations(
        transport="rdma", adapter_gbit_per_s=200.0, nodes={"writer": "a", "reader": "b"}, link_bytes=2**27
    )
    put, _ = assess(run_of(rows)).shares
    assert (put.ceiling, put.share) == ("rdma", pytest.approx(2**31 / 0.07e9 / 200))
    assert put.note.endswith("which is 8% of the ceiling.")


def test_no_share_is_claimed_without_its_ceiling():
    rows = [dataclasses.replace(row, stages_s=row.stages_s | {"d2h": 0.01}) for row in iterations(transport="rdma")]
    assert assess(run_of(rows, ceilings=CEILINGS)).shares == []


def test_across_nodes_a_share_says_what_crossed_the_link():
    rows = iterations(nodes={"writer": "a", "reader": "b"}, link_bytes=2**27)
    assert assess(run_of(rows, ceilings=CEILINGS)).shares[0].note.startswith("128 MiB crossed the link")


def test_assessing_imports_no_heavy_library():
    code = "import sys, tqperf.verdicts.assessment; print(*{'scipy', 'matplotlib', 'ruptures'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
