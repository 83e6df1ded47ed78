"""The names of docs/reference/python.md keep their parameters and attributes."""

import inspect
import io
from dataclasses import asdict
from pkgutil import resolve_name

import pytest
from rich.console import Console
from support import sweeps
from support.interface import TESTS, copy_fixture, released

from tqperf import errors
from tqperf.legacy.export import legacy_csv
from tqperf.legacy.files import import_run, read_old_file
from tqperf.replay import Shaping, read_schedule, read_step_table
from tqperf.report.document import run_document
from tqperf.report.markdown import run_markdown
from tqperf.report.publish import render_files
from tqperf.report.terminal import print_run
from tqperf.results.rows import CEILINGS, CELLS, ITERATIONS, SPANS
from tqperf.results.store import Store
from tqperf.serving import parse_limit, rank, read_sweep
from tqperf.stats.steps import find_steps
from tqperf.suites.load import load_suite
from tqperf.traces import Options, analyze
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.changes import check
from tqperf.verdicts.compare import compare_cells

PROMISED = released("python")


def parameters(name):
    """Those that can be given by position, and those that cannot, each as `name` or `name=default`."""
    found = resolve_name(name)
    positional, named = [], []
    for each in inspect.signature(getattr(found, "fn", found)).parameters.values():
        text = str(each.replace(annotation=each.empty))
        (named if each.kind is each.KEYWORD_ONLY else positional).append(text)
    return positional, named


@pytest.mark.parametrize("name", PROMISED["parameters"])
def test_a_function_takes_the_same_arguments_and_requires_no_new_one(name):
    (positional, named), was = parameters(name), PROMISED["parameters"][name]
    was_positional, was_named = was.get("positional", []), was.get("named", [])
    now = positional + named
    # A parameter that had no default may gain one.
    now = [bare if (bare := text.partition("=")[0]) in was_positional + was_named else text for text in now]
    assert now[: len(positional)][: len(was_positional)] == was_positional
    assert set(now) >= set(was_named)
    assert all("=" in text or "*" in text for text in set(now) - {*was_positional, *was_named})


@pytest.mark.parametrize(("name", "title"), PROMISED["flows"].items())
def test_a_flow_keeps_its_name(name, title):
    assert resolve_name(name).name == title


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    """What the documented functions give, by the name of its class if that is documented too."""
    folder = tmp_path_factory.mktemp("interface")
    store = Store(copy_fixture("store-format-1-history", folder / "history"))
    run, checked = store.load("swept"), check(store)
    suite = load_suite("quick", ["sweep={over: samples, values: [1, 2]}"])
    (folder / "load.csv").write_text("request_rate,latency_injection,p99_latency,node_0_cpu\n5,40,90,0.3\n")
    table = read_step_table(folder / "load.csv")
    schedule = read_schedule(folder / "load.csv", Shaping(duration_s=600, speedup=5))
    analysis = analyze(TESTS / "fixtures" / "profile-format-1", Options(preset="tq", views=("proc_name",)))
    sweeps.job(folder / "logs", 1, sweeps.vllm())
    sweeps.job(folder / "logs", 2)
    sweep = read_sweep([folder / "logs"], gpus=["1=8"])
    ranking = rank(sweep, ["ttft.p99<=2s"])
    old = read_old_file(TESTS / "legacy" / "data" / "baseline.csv")
    shape = find_steps([1.0] * 9 + [2.0] * 9)
    steps = Store(copy_fixture("store-format-1-steps", folder / "steps"))
    sampled, reviewed = assess(steps.load("stepped")), assess(steps.load("quick-e63d"))
    return {
        "suite": suite,
        "suite's step": suite.step,
        "finding": sampled.findings[0],
        "hotspot": sampled.hotspots[0],
        "culprit": reviewed.comparisons[0].culprits[0],
        "suite's variant": suite.variants["simple"],
        "suite's sweep": suite.sweep,
        "tqperf.results.run.Run": run,
        "manifest": run.manifest,
        "outcome": run.outcome,
        **{f"row of {each.name}": store.rows(run.run_id, each)[0] for each in (ITERATIONS, CELLS, SPANS, CEILINGS)},
        "assessment": assess(run),
        "growth": assess(run).growth[0],
        "share": assess(run).shares[0],
        "comparison": compare_cells(run.cells[:1], run.cells[:1], tolerance=0.1)[0],
        "check": checked,
        "trend": checked.trends[0],
        "change": checked.regressions[0],
        "steps and levels": shape,
        "step of a series": shape.steps[0],
        "imported": import_run(store, old),
        "tqperf.replay.StepTable": table,
        "tqperf.replay.Step": table.step(1000, offset=1),
        "tqperf.replay.Schedule": schedule,
        "schedule's description": schedule.description,
        "tqperf.traces.Analysis": analysis,
        "layer": analysis.layers["operation"],
        "tqperf.serving.Sweep": sweep,
        "tqperf.serving.Point": sweep.points[0],
        "tqperf.serving.Missing": sweep.missing[0],
        "tqperf.serving.Limit": parse_limit("ttft.p99<=2s"),
        "tqperf.serving.Ranking": ranking,
        "tqperf.serving.Front": ranking.fronts[0],
    }


@pytest.mark.parametrize("name", PROMISED["attributes"])
def test_a_result_keeps_its_class_and_attributes(objects, name):
    assert not name.startswith("tqperf.") or isinstance(objects[name], resolve_name(name))
    assert [each for each in PROMISED["attributes"][name] if not hasattr(objects[name], each)] == []


def test_a_run_is_rendered_in_every_documented_form(tmp_path):
    store = Store(copy_fixture("store-format-1-history", tmp_path / "history"))
    assessment, terminal = assess(store.load("bisect-")), io.StringIO()
    files = render_files(assessment)
    print_run(assessment, Console(file=terminal, width=140), True)
    assert len(run_document(assessment)["cells"]) == len(assessment.run.cells)
    assert files["breakdown.png"].startswith(b"\x89PNG")
    assert "transfer" in terminal.getvalue() and "data:image/png" in run_markdown(assessment, files)
    assert legacy_csv(assessment.run, "", "tcp").startswith("scale,")


def test_a_step_table_has_a_length_and_an_analysis_has_arrow_tables(objects):
    assert len(objects["tqperf.replay.StepTable"]) == 1
    assert objects["tqperf.traces.Analysis"].tables["proc_name"].num_rows


@pytest.mark.parametrize(
    ("name", "status"), [("InputError", 2), ("PreflightError", 2), ("StoreError", 2), ("MeasurementError", 3)]
)
def test_an_error_keeps_its_base_and_exit_status(name, status):
    error = getattr(errors, name)("A message.")
    assert isinstance(error, errors.TqperfError) and error.exit_status == status


@pytest.mark.parametrize("name", PROMISED["suites"])
def test_a_shipped_suite_keeps_its_variants(name):
    assert load_suite(name).variants.keys() >= set(PROMISED["suites"][name])


def test_a_suite_file_may_set_every_key_and_those_left_out_keep_their_defaults(tmp_path):
    defaults, variant = PROMISED["suite keys"], PROMISED["variant keys"]
    for written in ({"variants": {"v": {"backend": "Ray"}}}, defaults | {"variants": {"v": variant}}):
        suite = load_suite(sweeps.write(tmp_path / "suite.yaml", written))
        found = asdict(suite) | {"step": {key: getattr(suite.step, key) for key in defaults["step"]}}
        assert {key: found[key] for key in defaults} == defaults
        assert {key: getattr(suite.variants["v"], key) for key in variant} == variant
