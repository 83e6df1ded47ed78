"""Which calls a change touches, and the verdicts that follow."""

import ast
import random
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.counted import CONFIG, counted_run
from support.simulation import Host

from tqperf.bench.strategy import SuiteRounds
from tqperf.probe.code import SourceCode
from tqperf.probe.statements import Statements
from tqperf.report.comparison import comparison_json, verdict_lines
from tqperf.verdicts.assessment import assess
from tqperf.verdicts.compare import compare_matches
from tqperf.verdicts.comparing.evidence import changed_parts, seconds_in
from tqperf.verdicts.comparing.settling import rows_of, unsettled
from tqperf.verdicts.comparing.work import Edit, Work, compare_work

MAIN = """
import asyncio, enum, functools, threading, time
from concurrent.futures import ThreadPoolExecutor
from .limits import BATCH

UNUSED = 1

class Kind(enum.Enum):
    PUT = 1

class Store:
    copies = 1
    def __init__(self):
        self.size = 1
    def write(self, retries=0):
        return self.copies

def remote(cls):
    return cls

@remote
class Elsewhere:
    def work(self):
        return "far"

def idle():
    while True:
        time.sleep(0.001)

def start():
    global store
    store, _ = Store(), Elsewhere
    threading.Thread(target=idle, daemon=True).start()
    time.sleep(0.02)

def put():
    for _ in range(BATCH):
        store.write()
    if not Kind.PUT:
        raise ValueError("never")
    first = 1
    second = 2

async def awaited():
    return "async"

def generated():
    yield "generator"

def pooled():
    return "thread"

def get():
    asyncio.run(awaited())
    list(generated())
    ThreadPoolExecutor().submit(pooled).result()
    time.sleep(0.005)

def never():
    return "unused"
"""
BASE = {"__init__.py": MAIN, "limits.py": "_HALF = 2\nBATCH = 2 * _HALF\n", "config.yaml": CONFIG, "native.so": "1"}


def edited(*pairs):
    files = dict(BASE)
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        (name,) = [name for name, text in files.items() if old in text] if old not in files else [old]
        files[name] = new if name == old else files[name].replace(old, new)
    return files


def works(*pairs):
    return {key[-1]: work for key, work in compare_work(counted_run(BASE, edited(*pairs))).items()}


@pytest.mark.parametrize(
    "pairs",
    [
        ("def put():", '# why\n\n\ndef put() -> None:\n    """What it does."""'),
        ("range(BATCH)", "range(\n        BATCH,\n    )"),
        ('"unused"', "time.sleep(9)"),
        ('"never"', '"another message"'),
        ("UNUSED = 1", "UNUSED = 2\nimport json\ndef new():\n    pass"),
        ("    PUT = 1", "    PUT = 1\n    MARK = 2"),
        ("size: 1}}", "size: 2}}  # of another backend"),
    ],
    ids=["comments", "layout", "never run", "branch not taken", "unused names", "enum", "config"],
)
def test_a_change_that_no_call_runs_touches_nothing(pairs):
    assert [(work.changed, work.beside_change) for work in works(*pairs).values()] == [(False, False)] * 2


@pytest.mark.parametrize(
    ("pairs", "op", "functions"),
    [
        (("_HALF = 2", "_HALF = 3"), "put", {"put"}),
        (("retries=0", "retries=1"), "put", {"write"}),
        (("    def write(", "    @functools.cache\n    def write("), "put", {"write"}),
        (("    first = 1\n    second = 2", "    second = 2\n    first = 1"), "put", {"put"}),
        (("    first = 1\n", ""), "put", {"put"}),
        (("        store.write()\n", "        pass\n    store.write()\n"), "put", {"put"}),
        (('"async"', "await asyncio.sleep(0)"), "get", {"awaited"}),
        (('"generator"', "1"), "get", {"generated"}),
        (('"thread"', "1"), "get", {"pooled"}),
        (("def pooled(", "def renamed(", "submit(pooled)", "submit(renamed)"), "get", {"get", "pooled", "renamed"}),
    ],
    ids=["constant", "default", "decorator", "order", "removal", "block", "async", "generator", "thread", "renamed"],
)
def test_a_change_touches_the_call_that_runs_it_and_no_other(pairs, op, functions):
    found = works(*pairs)
    assert {edit.function for edit in found[op].edits} == functions
    assert {name for name, work in found.items() if work.changed} == ({"put", "get"} if found[op].doubt else {op})
    assert not found[op].doubt or "cache" in pairs[1]  # what is cached runs in the warm-up alone


@pytest.mark.parametrize(
    ("pairs", "doubt"),
    [
        (("units: 2", "units: 3"), "transfer_queue/config.yaml"),
        (("native.so", "2"), "transfer_queue/native.so"),
        (("UNUSED = 1", "UNUSED = 1\n__import__('gc').disable()"), "transfer_queue/__init__.py:7"),
        (("UNUSED = 1", "UNUSED = 1\nimport yaml"), "transfer_queue/__init__.py:7"),
        (("copies = 1", "copies = 1\n    __hash__ = None"), "transfer_queue/__init__.py:11"),
        (('"far"', "time.sleep(1)"), "transfer_queue/__init__.py:22"),
        (("self.size = 1", "self.size = 2"), "__init__ (transfer_queue/__init__.py)"),
        (("sleep(0.001)", "sleep(0)"), "idle (transfer_queue/__init__.py)"),
    ],
    ids=["config", "native", "import time", "dependency", "class", "unseen actor", "start", "background"],
)
def test_a_difference_outside_the_calls_touches_all(pairs, doubt):
    assert [(work.changed, work.doubt) for work in works(*pairs).values()] == [(True, doubt)] * 2


def test_counts_are_exact_beside_an_idle_loop_and_show_what_an_earlier_call_has_left():
    assert {op: work.lines for op, work in works("_HALF = 2", "_HALF = 3").items()} == {"put": (16, 22), "get": (7, 7)}
    leaving = ("    first = 1\n", "    store.size = 3\n")
    reading = {"__init__.py": MAIN.replace("def get():", "def get():\n    for _ in range(store.size):\n        _")}
    after = {"__init__.py": reading["__init__.py"].replace(*leaving)}
    get = compare_work(counted_run(BASE | reading, BASE | after))["a", "s", "dense", "get"]
    assert (get.changed, get.edits, get.lines) == (True, [], (10, 14))


def test_the_real_package_keeps_its_digests_when_rewritten_and_loses_one_for_any_changed_constant():
    import transfer_queue

    folder = Path(transfer_queue.__file__).parent
    texts = {f"transfer_queue/{name}": (folder / name).read_text() for name in ("metadata.py", "utils/zmq_utils.py")}

    def digests(trees):
        found = Statements({name: ast.unparse(tree) for name, tree in trees.items()}).functions()
        return {(each.file, each.name): each.digest for each in found}

    trees = {name: ast.parse(text) for name, text in texts.items()}
    before = digests(trees)
    assert before == {(each.file, each.name): each.digest for each in SourceCode(texts).functions}
    functions = [each for tree in trees.values() for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)]
    numbers = [node for each in functions for node in ast.walk(each) if type(getattr(node, "value", None)) is int]
    for node in random.Random(0).sample(numbers, 8):
        node.value += 1
        assert digests(trees) != before
        node.value -= 1


def judged(pairs, stages, tolerance=0.01, rounds=8, **noise):
    """`stages(op)` is what B adds, in a call of one second whose changed code is in a stage of 5%."""

    def seconds(name, scale, op):
        added = stages(op) if name == "b" else {}
        return {stage: own + added.get(stage, 0) for stage, own in {"key_gen": 0.05, "transfer": 0.95}.items()}

    host = Host(seconds, **{"noise": 0.2, "starts": 0.0} | noise)
    host.follow(SuiteRounds(["a", "b"], rounds))
    run = counted_run(BASE, edited(*pairs), host.rows)
    run.manifest.suite["tolerance"] = tolerance
    return {found.op: found for found in assess(run).comparisons}, run


IN_PUT = ("second = 2", "second = 3", "return self.copies", "return 1")


@pytest.mark.parametrize(("added", "verdict"), [(0.03, "slower"), (-0.03, "faster")])
def test_a_change_that_the_whole_time_cannot_show_is_found_in_its_outermost_function(added, verdict):
    found, _ = judged(IN_PUT, lambda op: {"key_gen": added * (op == "put")})
    put, (culprit,) = found["put"], found["put"].culprits
    assert (put.verdict, put.basis, put.stage) == (verdict, "changed_code", "key_gen")
    assert put.interval[0] < 1 < put.interval[1] and put.judged_ratio == pytest.approx(1 + added, abs=0.008)
    assert (culprit.function, culprit.code, culprit.alternatives) == ("put", "second = 3", [])
    assert culprit.delta_s == pytest.approx(put.stage_deltas_s["key_gen"], rel=0.01) and culprit.delta_s * added > 0
    assert comparison_json(put)["work"]["changed"] and "by the time of its changed code" in str(verdict_lines([put]))


ASKING = """
from tqperf.probe.recorder import span

options = dict(check=lambda: True)

def ask():
    with span("notify", "ask"):
        options["check"]()

def start():
    pass

def put():
    first = 1

def get():
    ask()
"""


def test_a_further_call_of_unchanged_code_in_another_stage_is_blamed_on_its_caller():
    def seconds(name, scale, op):
        return {"key_gen": 0.05, "transfer": 0.9, "notify": 0.09 if (name, op) == ("b", "put") else 0.05}

    host = Host(seconds, noise=0.05, starts=0.0)
    host.follow(SuiteRounds(["a", "b"], 8))
    run = counted_run(*({"__init__.py": text} for text in (ASKING, ASKING.replace("first = 1", "ask()"))), host.rows)
    run.manifest.suite["tolerance"] = 0.01
    put = next(found for found in assess(run).comparisons if found.op == "put")
    assert (put.verdict, [edit.function for edit in put.work.edits]) == ("slower", ["put"])
    assert [(each.function, each.code, each.stage) for each in put.culprits] == [("put", "ask()", "notify")]


def test_changed_code_that_costs_nothing_is_the_same():
    found, _ = judged(IN_PUT, lambda op: {}, tolerance=0.05, rounds=3, noise=0.2)
    assert {op: (each.verdict, each.basis) for op, each in found.items()} == {
        "put": ("same", "changed_code"),
        "get": ("same", "work"),
    }


def test_work_that_has_only_moved_is_no_speed_up():
    found, _ = judged(IN_PUT, lambda op: {"key_gen": -0.04, "transfer": 0.04} if op == "put" else {}, noise=0.04)
    assert found["put"].verdict in ("same", "inconclusive") and found["put"].changed_code.interval[1] < 0.97


@pytest.mark.parametrize("pairs", [IN_PUT, ('"unused"', "1")], ids=["beside a change", "without one"])
def test_the_whole_time_overrules_the_work(pairs):
    found, run = judged(pairs, lambda op: {"transfer": 0.3 * (op == "get")})
    assert (found["get"].verdict, found["get"].basis, found["get"].work.changed) == ("slower", "time", False)
    early = [row for row in run.iterations if row.round < 1]
    assert unsettled(run.manifest.suite, "ab", early, ["a", "b"], compare_work(run))


def test_beside_a_change_nothing_is_cleared_while_its_time_could_hide_a_large_effect():
    found, _ = judged(IN_PUT, lambda op: {}, tolerance=0.05, rounds=2, noise=0.6)
    assert {each.verdict for each in found.values()} == {"inconclusive"}


def test_an_untouched_review_is_settled_by_its_first_rounds_and_blames_no_stage():
    found, run = judged(('"unused"', "1"), lambda op: {"key_gen": 0.02}, rounds=2)
    assert {(each.verdict, each.basis) for each in found.values()} == {("same", "work")}
    assert {own.verdict for each in found.values() for own in each.stage_verdicts.values()} <= {"same", "host"}
    arguments = run.manifest.suite, "ab", run.iterations, ["a", "b"]
    assert unsettled(*arguments) and not unsettled(*arguments, compare_work(run))


def test_a_side_that_was_not_counted_leaves_the_verdict_to_time():
    _, run = judged(('"unused"', "1"), lambda op: {})
    run = replace(run, work=[row for row in run.work if row.variant == "a"])
    assert {(found.basis, found.work) for found in assess(run).comparisons} == {("time", None)}


def test_a_refactoring_seldom_gets_a_verdict_of_change_however_often_the_review_looks():
    run, false = counted_run(BASE, edited(*IN_PUT)), 0
    suite, counted = run.manifest.suite | {"tolerance": 0.0001}, compare_work(run)
    for seed in range(60):
        host = Host(lambda *_: {"key_gen": 0.2, "transfer": 0.8}, starts=0.03, turns=6, seed=seed)
        host.follow(SuiteRounds(["a", "b"], 2, 100, partial(unsettled, suite, "ab", counted=counted), host.clock))
        found = compare_matches(rows_of([("a", "b")], host.rows), 0.0001, 100, counted=counted)
        false += any(each.verdict in ("slower", "faster") for each in found)
    assert false <= 3


@pytest.mark.parametrize(("added", "verdict"), [(0, "same"), (0.08, "inconclusive")])
def test_a_step_is_the_same_if_the_changed_code_of_all_its_calls_is(added, verdict):
    _, run = judged(IN_PUT, lambda op: {"key_gen": added * (op == "put")}, tolerance=0.05, rounds=3)
    counted = dict(compare_work(run))
    counted["a", "s", "dense", "step"] = counted["a", "s", "dense", "put"]
    steps = [replace(row, op="step") for row in run.iterations if row.op == "get"]
    found = compare_matches(rows_of([("a", "b")], [*run.iterations, *steps]), counted=counted)
    assert (found[-1].op, found[-1].verdict) == ("step", verdict)


@pytest.mark.parametrize(("caller", "whose"), [("_worker_routine", "handler"), ("serialize", "server")])
def test_a_changed_handler_is_timed_without_the_encoding_of_its_reply(caller, whose):
    place = {"stage": "transfer", "process": "storage unit", "file": "f.py", "line": 1, "code": "", "lines": 0}
    edit = Edit(**place, function="changed", callers=frozenset({f"{caller} (f.py)"}))
    work = Work(lines=(1, 1), requests=(1, 1), request_bytes=(1, 1), edits=[edit])
    inside = {"transfer": {"server_work": 1, "server_encode": 2, "inbound": 4}}
    row = SimpleNamespace(inside_s=inside, stages_s={"transfer": 7}, missing_stages=[])
    assert changed_parts(work, row) == {("transfer", whose)}
    assert seconds_in(changed_parts(work, row), row) == (1 if whose == "handler" else 3)
