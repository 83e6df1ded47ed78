"""A history with a reference tells the code from the host."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from support.scratch import Scratch

from tqperf.bench import preflight
from tqperf.errors import InputError
from tqperf.results.rows import CELLS, Cell
from tqperf.results.run import Manifest, Outcome
from tqperf.suites.load import load_suite
from tqperf.suites.references import with_references

TIME = "nightly/tcp/small/dense/get"
VARIANTS = {"tcp": {"backend": "MooncakeStore"}, "tcp@reference": {"backend": "MooncakeStore", "reference_of": "tcp"}}


def add_nights(store, count, host=1.0, code=1.0, reference=("0.1.11", "first", 1.0)):
    first = len(store.run_ids())
    for night in range(first, first + count):
        start, jitter = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=night), random.Random(night)
        sides = {"tcp": ("0.2.0", f"c{night}", code)}
        if reference:
            sides["tcp@reference"] = (reference[0], None, reference[2])
        writer = store.begin(
            Manifest(
                run_id=f"{start:%Y%m%d-%H%M%S}-night{night}x",
                kind="breakdown",
                name="nightly",
                started_at=start,
                suite={"variants": {name: VARIANTS[name] for name in sides}},
                environment={"references": {"tcp@reference": reference[1]}} if reference else {},
            )
        )
        cells = []
        for name, (version, commit, factor) in sides.items():
            stages = {"transfer": 0.8 * host * jitter.uniform(0.99, 1.01), "merge": (factor - 0.8) * host}
            total, subject = sum(stages.values()), {"scale": "small", "payload": "dense", "op": "get", "bytes": 1}
            times = {"n": 1, "total_s": total, "median_s": total, "stages_s": stages}
            cells.append(Cell(variant=name, tq_version=version, tq_commit=commit, **subject, **times))
        writer.append(CELLS, cells)
        writer.finish(Outcome(status="ok"))


def checked(tqperf, *names):
    done = tqperf("check", *names, "--format", "json")
    assert (done.json["health"], done.json["jumps"]) == ("ok", [])
    return done.status, [(each["series"], each["state"], each["stage"]) for each in done.json["changes"]]


def test_a_slower_host_is_not_blamed_on_the_code(tqperf, store):
    add_nights(store, 10)
    add_nights(store, 6, host=1.2)
    assert checked(tqperf) == checked(tqperf, TIME) == (0, [(TIME, "host", None)])
    assert "tqperf bisect" not in tqperf("check").out


@pytest.mark.parametrize("host", [1.0, 1 / 1.1])
def test_slower_code_is_one_regression_even_if_a_faster_host_hides_it(tqperf, store, host):
    add_nights(store, 10)
    add_nights(store, 6, host, code=1.1)
    assert checked(tqperf) == (1, [(f"{TIME}/vs-0.1.11", "confirmed", "merge")])
    assert "--good c9 --bad c10" in tqperf("check", "--format", "json").json["changes"][0]["bisect"]
    assert tqperf("accept", TIME).status == checked(tqperf)[0] == 0


@pytest.mark.parametrize("moved", [("0.1.12", "second", 0.85), ("0.1.11", "an edited folder", 0.85), None])
def test_moving_or_dropping_the_reference_makes_no_step(tqperf, store, moved):
    add_nights(store, 10)
    add_nights(store, 8, reference=moved)
    assert checked(tqperf) == (0, [])


def test_the_time_goes_on_as_one_series_and_judges_the_night_on_which_the_reference_moved(tqperf, store):
    add_nights(store, 4, reference=None)
    add_nights(store, 6)
    add_nights(store, 6, code=1.2, reference=("0.1.12", "second", 1.0))
    assert checked(tqperf) == (1, [(TIME, "confirmed", "merge")])
    series = tqperf("check", "--format", "json").json["series"]
    assert [(each["series"].removeprefix(TIME), each["points"]) for each in series] == [
        ("", 16),
        ("/vs-0.1.11", 6),
        ("/vs-0.1.12", 6),
    ]


@pytest.mark.parametrize("name", ["nightly", "gdr"])
@pytest.mark.parametrize(
    ("source", "moves"),
    [("null", False), ("0.1.9", False), ("git+r@0123abc", False), ("git+r@main", True), ("/tq", True)],
)
def test_a_shipped_nightly_has_a_reference_when_it_follows_something_that_moves(name, source, moves):
    first = next(iter(load_suite(name).variants))
    suite = with_references(load_suite(name, [f"variants.{first}.transferqueue={source}"]))
    twins = {name: (own.reference_of, own.transferqueue) for name, own in suite.variants.items() if own.reference_of}
    assert twins == ({f"{first}@reference": (first, "installed")} if moves else {})
    assert with_references(suite) == suite


def test_a_branch_is_refused_as_a_reference(tmp_path):
    scratch = Scratch(tmp_path / "repo")
    commit = scratch.commit("Start")
    with pytest.raises(InputError, match=f"'main' is a branch. It is now at {commit[:12]}"):
        preflight.check(load_suite("legacy", [f"reference=git+{scratch.folder}@main"]), None)
    assert len(preflight.check(load_suite("legacy", [f"reference=git+{scratch.folder}@{commit}"]), None).variants) == 2
