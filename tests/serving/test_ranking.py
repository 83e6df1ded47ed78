import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.sweeps import job, vllm, write

from tqperf.errors import InputError
from tqperf.serving import Point, parse_limit, rank, read_sweep
from tqperf.serving.ranking import pareto_front, position

FRONTS = {
    (128, 2048): {32: (126.1, 501.8), 64: (108.2, 810.4), 128: (93.5, 1088.3)},
    (2048, 2048): {32: (124.0, 479.3), 64: (107.9, 814.7), 128: (88.1, 1096.8)},
    (2048, 128): {32: (127.0, 351.3), 64: (113.4, 451.8), 128: (139.1, 183.2)},
}


def test_public_jobs_give_their_known_fronts_and_a_limit_removes_the_slow_point(samples):
    sweep = read_sweep(sorted((samples / "serving" / "jobs").glob("100[123]_*")))
    assert len(sweep.points) == 27
    ranked = [point for front in rank(sweep).fronts for point in front.pareto]
    assert {(p.job, p.isl, p.osl, p.concurrency, *(round(value, 1) for value in position(p))) for p in ranked} == {
        ("1003", *lengths, concurrency, *values)
        for lengths, own in FRONTS.items()
        for concurrency, values in own.items()
    }
    (slow,) = (point for point in ranked if round(point.ttft_s["p99"], 1) == 7.3)
    assert not rank(sweep, ["ttft.p99<=2s"]).on_front(slow)


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(1, 5))))
def test_the_front_is_exactly_the_points_that_nothing_beats(pairs):
    same = {"tool": "vllm", "status": "ok", "point_id": "", "source": "", "line": 1}
    points = [Point(**same, tps_per_user=x, output_tps_per_gpu=y) for x, y in pairs]
    unbeaten = [(x, y) for x, y in pairs if not any(a >= x and b >= y and (a, b) != (x, y) for a, b in pairs)]
    assert list(map(position, pareto_front(points))) == sorted(unbeaten)


def test_limits_apply_before_the_front_and_failed_or_unproven_points_never_rank(tmp_path):
    records = (
        vllm(1, tps=100, ttft_p99_ms=700, completed=90),
        vllm(2, tps=900, tpot_ms=5, ttft_p99_ms=701),
        vllm(3, tps=900, tpot_ms=5, ttft_p99_ms=None),
        vllm(4, tps=9999, tpot_ms=0.1, ttft_p99_ms=0, total_output_tokens=0),
    )
    sweep = read_sweep([job(tmp_path, 1, *records)])
    assert [point.status for point in sweep.points] == ["partial", "ok", "ok", "failed"]
    assert {point.concurrency for point in rank(sweep).fronts[0].pareto} == {2, 3}
    limited = rank(sweep, ["TTFT.p99 <= 0.7 s"])
    assert [point.concurrency for point in limited.fronts[0].pareto] == [1]
    assert "1 of 4 points unable to pass ttft.p99<=700ms" in limited.warnings[-1]
    assert rank(sweep, ["ttft.p99<700ms"]).fronts[0].best is None


def test_models_and_workloads_have_their_own_fronts(tmp_path):
    records = [vllm(1), vllm(2, total_output_tokens=13_000), vllm(3, total_output_tokens=99_000), vllm(4, model_id="b")]
    fronts = rank(read_sweep([write(tmp_path / "r.json", records)], gpus=[1])).fronts
    assert sorted([point.concurrency for point in front.points] for front in fronts) == [[1, 2], [3], [4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [("ttft.p99<=2", "its unit"), ("ttf.p99<=2s", "Did you mean 'ttft'"), ("ttft>2s", "METRIC.STATISTIC")],
)
def test_a_bad_limit_says_how_to_write_it(text, message):
    with pytest.raises(InputError, match=message):
        parse_limit(text)
