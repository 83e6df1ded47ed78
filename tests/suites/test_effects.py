"""A setting without effect is refused."""

import dataclasses

import pytest
from support.suites import write_suite

from tqperf.errors import InputError
from tqperf.suites.load import load_suite
from tqperf.suites.references import two_versions, with_references

SIMPLE = {"simple": {"backend": "SimpleStorage"}}


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("quick scenario=rl-step writers=4", "writers"),
        ("quick scenario=stream scales=[small]", "scales"),
        ("quick scenario=. readers=2", "readers"),
        ("quick scenario=. step.workers=8", "step"),
        ("quick step.workers=2", "step"),
        ("rl-step scenario=stream step.polls=9", "step.polls"),
        ("rl-step scenario=stream step={polls:\xa09}", "step.polls"),
        ("rl-step step.polls=0 step.poll_s=1", "step.poll_s"),
        ("quick sweep.over=clients sweep.values=[1,2] writers=4", "writers"),
        ("quick hotspots=true probes=false", "hotspots"),
        ("legacy variants.main.backend=Ray hotspots=true", "hotspots"),
        ("legacy variants.main.backend=Ray reference=installed", "reference"),
        ("baseline fork=true", "fork"),
        ("baseline payloads=[nontensor]", "variants.baseline.device"),
        ("rl-step steady=true", "steady"),
        ("quick steady=true reference=installed", "steady"),
        ("legacy budget_s=60", "budget_s"),
        ("legacy tolerance=0.1", "tolerance"),
        ("legacy paired=true", "paired"),
    ],
)
def test_an_override_without_effect_is_refused(line, key):
    name, *overrides = (word.replace("\xa0", " ") for word in line.split(" "))
    with pytest.raises(InputError, match=f"'{key}' has no effect"):
        with_references(load_suite(name, overrides))


@pytest.mark.parametrize("settings", [{"step": {"workers": 8}}, {"hotspots": True, "probes": False}])
def test_so_is_a_files_key(tmp_path, settings):
    with pytest.raises(InputError, match="has no effect"):
        load_suite(write_suite(tmp_path, SIMPLE, **settings))


@pytest.mark.parametrize(
    "line",
    [
        "nightly scales=[small] iterations=20",
        "quick variants.simple=null",
        "quick variants.simple=null fork=false paired=false",
        "quick scales=[1024x8x1024] variants.mooncake=null hotspots=true",
        "rl-step scenario=. hotspots=true",
        "rl-step step.workers=8 step.prompts=1024",
        "review scenario=.",
        "review scales=[tiny]",
        "nightly budget_s=7200",
        "gdr scales=[small] allow_fallback=true",
    ],
)
def test_a_files_key_may_lose_its_effect_to_an_override(line):
    name, *overrides = line.split()
    assert with_references(load_suite(name, overrides)).name == name


@pytest.mark.parametrize(
    "override",
    ["scenario=rl-step", "reference=installed", "variants.simple.transferqueue=0.1.9", "check=true", "soak_s=20"],
)
def test_collections_stay_in_the_times_wherever_they_could_be_the_fault(override):
    assert load_suite("quick").steady and not load_suite("quick", [override]).steady


def test_a_review_is_never_steady():
    assert not two_versions(load_suite("quick"), "0.1.8", "0.1.9").steady
    with pytest.raises(InputError, match="'steady' has no effect"):
        two_versions(load_suite("quick", ["steady=true"]), "0.1.8", "0.1.9")


def test_a_file_may_spell_out_every_default(tmp_path):
    suite = load_suite("legacy")
    settings = dataclasses.asdict(suite)
    assert with_references(load_suite(write_suite(tmp_path, **settings))) == suite


def test_naming_a_scale_and_a_step_keeps_both_scenarios():
    assert load_suite("review", ["scales=[tiny]", "step.prompts=4"]).scenario == ["cycle", "rl-step"]


def test_a_budget_has_its_effect_once_ab_has_made_two_versions():
    assert with_references(two_versions(load_suite("legacy", ["budget_s=60"]), "0.1.9", "0.1.10")).budget_s == 60


@pytest.mark.parametrize(
    "line",
    [
        "tune rounds=9 --try num_data_storage_units=1,2",
        "tune ceilings=true --try num_data_storage_units=1,2",
        "tune variants.simple.env.A=0 --try env.A=1,2",
        "tune --try optional=true,false",
        "replay iterations=9",
        "replay scales=[small]",
        "replay hotspots=true",
        "replay variants.mooncake.config.protocol=rdma",
        "replay --dry-run --seed 3",
        "replay --dry-run --max-gap 1s",
        "replay --dry-run --keep-failed",
    ],
)
def test_a_command_refuses_what_it_would_pass_over(tqperf, line):
    done = tqperf(*line.split())
    assert done.status == 2 and "has no effect" in done.err
