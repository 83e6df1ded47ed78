import dataclasses
import json

import pytest
from support.suites import write_suite

from tqperf.bench.scenarios.choose import scripted_workloads
from tqperf.errors import InputError
from tqperf.suites.load import SHIPPED, load_suite
from tqperf.suites.references import two_versions
from tqperf.suites.workload import workloads


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_suites_load(name):
    suite = load_suite(name)
    assert suite.name == name
    assert workloads(suite) or scripted_workloads(suite)


def test_overrides_change_add_and_remove():
    overrides = ["iterations=9", "scales=tiny, 2X3x4", "variants.simple=null", "variants.mooncake.config.protocol=rdma"]
    suite = load_suite("quick", [*overrides, "variants.old={backend: simplestorage, transferqueue: 0.1.10}"])
    assert suite.iterations == 9
    assert [work.scale for work in workloads(suite)] == ["tiny", "2x3x4"]
    assert list(suite.variants) == ["mooncake", "old"]
    assert suite.variants["mooncake"].config == {"protocol": "rdma"}
    assert (suite.variants["old"].backend, suite.variants["old"].transferqueue) == ("SimpleStorage", "0.1.10")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("iteratons=3", "Did you mean 'iterations'"),
        ("iterations=many", "Bad value for 'iterations'"),
        ("iterations=0", "must be from 1"),
        ("iterations=true", "must be from 1"),
        ("given=1", "Unknown key"),
        ("variants.moncake=null", "Did you mean 'mooncake'"),
        ("variants.simple.config={a:1}", "with the space"),
        ("variants.simple.config.a='***0123abcd'", "was hidden"),
        ("iterations=null", "iterations"),
        ("iterations", "not an override"),
        ("deadline_s=.nan", "positive number"),
        ("scales=[smal]", "Did you mean 'small'"),
        ("scales=[0x1x1]", "is empty"),
        ("scales=[]", "no scales"),
        ("scales=[[tiny]]", "scales"),
        ("scales=7", "scales"),
        ("scales=[999999999999x9x9]", "past the limits"),
        ("scales=[tiny", "Cannot apply"),
        ("payloads=[jaged]", "Did you mean 'jagged'"),
        ("payloads=[bfloat16]", "Did you mean 'dense-bfloat16'"),
        ("payloads=[dense-flot16]", "Did you mean 'float16'"),
        ("device=gpu", "belongs to a variant"),
        ("variants.simple.devise=gpu", "Did you mean 'device'"),
        ("variants.simple.device=gpus", "Did you mean 'gpu'"),
        ("variants.simple.backend=Moncake", "Did you mean 'MooncakeStore'"),
        ("variants.simpel.device=gpu", "Did you mean 'simple'"),
        ("variants.simple=3", "key: value"),
        ("variants.simple.config=3", "key: value"),
        ("sweep={over: feilds, values: [1, 2]}", "Did you mean 'fields'"),
        ("sweep={over: fields, values: [2]}", "two or more"),
        ("sweep={over: fields, values: 2}", "sweep"),
        ("sweep={over: fields}", "values"),
        ("name=${nothing}", "nothing"),
    ],
)
def test_mistakes_are_refused_with_the_nearest_valid_name(override, message):
    with pytest.raises(InputError, match=message):
        load_suite("quick", [override])


@pytest.mark.parametrize(
    "content", [b"- a\n", b"a: [\n", b"just text", b"", b"\xff\x00\x01", b"rounds: 1\nrounds: 2\n"]
)
def test_a_file_that_is_no_suite_is_refused(tmp_path, content):
    (tmp_path / "bad.yaml").write_bytes(content)
    with pytest.raises(InputError):
        load_suite(tmp_path / "bad.yaml")


def test_a_file_saved_on_windows_loads_and_names_folders_beside_itself(tmp_path):
    (tmp_path / "fork").mkdir()
    text = "\ufeffvariants:\r\n  a: {backend: SimpleStorage, transferqueue: fork}\r\n"
    (tmp_path / "mine.yaml").write_bytes(text.encode())
    suite = load_suite(tmp_path / "mine.yaml")
    assert (suite.name, suite.variants["a"].transferqueue) == ("mine", str(tmp_path / "fork"))


def test_sweeps_label_each_point():
    def labels(sweep):
        return [work.scale for work in workloads(load_suite("quick", ["scales=[tiny]", f"sweep={sweep}"]))]

    assert labels("{over: fields, values: [8, 2]}") == ["64x2x1024", "64x8x1024"]
    assert labels("{over: clients, values: [1, 3]}") == ["tiny", "tiny/3w3r"]


def test_yaml_reads_numbers_and_switches_where_a_suite_wants_text():
    variant = load_suite("legacy", ["variants.main={env: {A: true, B: 4, C: 0.50}, transferqueue: 0.2}"]).variants[
        "main"
    ]
    assert (variant.env, variant.transferqueue) == ({"A": "True", "B": "4", "C": "0.5"}, "0.2")


def test_a_loaded_suite_is_stored_with_its_keys_alone():
    suite = dataclasses.replace(load_suite("quick", ["seed=3"]), name="other")
    assert "given" not in json.dumps(dataclasses.asdict(suite)) and ("seed",) in suite.given.overridden


def test_iterations_keep_the_files_budget_and_rounds_are_exact():
    overrides = ([], ["iterations=10"], ["rounds=2"], ["rounds=2", "budget_s=9"])
    assert [load_suite("review", words).budget_s for words in overrides] == [300, 300, None, 9]
    assert [load_suite(name, ["rounds=2"]).soak_s for name in ("nightly", "soak")] == [None, 240]


@pytest.mark.parametrize(
    ("suite", "overrides", "rounds"),
    [
        ("legacy", [], 1),
        ("legacy", ["reference=auto"], 1),
        ("legacy", ["reference=auto", "variants.main.transferqueue=git+URL@main"], 3),
        ("legacy", ["reference=installed"], 3),
        ("payloads", [], 3),
        ("payloads", ["rounds=1"], 1),
        ("quick", [], 2),
    ],
)
def test_a_suite_that_compares_gets_three_rounds_by_default(suite, overrides, rounds):
    assert load_suite(suite, overrides).rounds == rounds


def test_so_does_the_suite_that_ab_makes_of_one_variant(tmp_path):
    chosen = write_suite(tmp_path, {"simple": {"backend": "SimpleStorage"}}, rounds=1)
    assert [two_versions(load_suite(each), "0.1.9", "0.1.10").rounds for each in ("legacy", chosen)] == [3, 1]
