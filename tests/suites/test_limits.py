"""No suite, override or preset takes long to refuse, or writes to the terminal what it likes."""

import json

import pytest
from support.pfw import call, write
from support.suites import write_suite

from tqperf.errors import InputError
from tqperf.suites.load import load_suite


def ladder(first, rung):
    return {"a0": first} | {f"a{n}": rung(f"variants.s.config.a{n - 1}") for n in range(1, 13)}


BOMBS = {
    "texts": ladder("", lambda below: f"${{{below}}}" * 10),
    "lists": ladder(["x"], lambda below: [f"${{{below}}}"] * 10),
    "oc.select": ladder("x", lambda below: f"${{oc.select:{below}}}" * 10),
    "oc.decode": ladder("x", lambda below: "${oc.decode:'" + f"\\${{{below}}}" * 10 + "'}"),
    "one long text": {"a0": "x" * 100_000, "a12": "${.a0}" * 500},
    "oc.create": {"a12": "${oc.create:'{a: &a [x], b: [*a, *a]}'}"},
    "a circle": {"a0": "${.a12}", "a12": "${.a0}"},
    "a chain": {f"a{n}": f"${{.a{n + 1}}}" for n in range(400)} | {"a400": 1},
    "nesting": {"a12": "${" * 400 + "x" + "}" * 400},
    "slow to parse": {"a12": "${oc.select:x,'" + "y " * 20_000 + "'}"},
}


@pytest.mark.parametrize("config", BOMBS.values(), ids=BOMBS)
def test_references_that_multiply_are_refused(tmp_path, config):
    variants = {"s": {"backend": "SimpleStorage", "config": config}}
    file, merged = write_suite(tmp_path, variants), "variants.s.config={a12: {b: 1}}"
    for suite, overrides in ((file, []), ("legacy", [f"variants={json.dumps(variants)}"])):
        with pytest.raises(InputError, match=r"limit|too deeply|Recursi"):
            load_suite(suite, overrides)
    with pytest.raises(InputError, match=r"limit|too deeply|Recursi|Unknown key|Cannot merge"):
        load_suite(file, [merged, "unknown=1"])


def test_ordinary_references_are_followed(tmp_path, monkeypatch):
    monkeypatch.setenv("UNITS", "14")
    config = {"num_data_storage_units": "${oc.decode:${oc.env:UNITS}}"}
    variants = {"a": {"backend": "SimpleStorage", "config": config}, "b": "${.a}"}
    suite = load_suite(write_suite(tmp_path, variants, warmup="${iterations}", name="x-${oc.env:UNSET,y}"))
    assert (suite.warmup, suite.name, suite.variants["b"].config) == (2, "x-y", {"num_data_storage_units": 14})


def test_aliases_of_a_long_text_are_refused_in_a_suite_and_in_a_preset(tqperf, tmp_path):
    (tmp_path / "bad.yaml").write_text(f"ignore_files: [&a {'x' * 200_000}{', *a' * 5000}]")
    trace = write(tmp_path / "t.pfw", [call("read", 0, 1)])
    for arguments in (["run"], ["analyze", trace, "--preset"]):
        done = tqperf(*arguments, tmp_path / "bad.yaml")
        assert done.status == 2 and "limit of 20,000 values" in done.err


def test_layers_cannot_multiply_a_set_of_sub_metrics(tqperf, tmp_path):
    sets = {"many": {f"s{n}": "true" for n in range(400)}}
    layers = {f"l{n}": {"where": "true", "sub_metrics": "many"} for n in range(400)}
    (tmp_path / "bad.yaml").write_text(json.dumps({"sub_metric_sets": sets, "layers": layers}))
    done = tqperf("analyze", write(tmp_path / "t.pfw", [call("read", 0, 1)]), "--preset", tmp_path / "bad.yaml")
    assert done.status == 2 and "limit of 10,000 sub-metrics" in done.err


@pytest.mark.parametrize(
    "override",
    ["\x1b]0;x\x07=1", "variants.a\x1b[2J.backend=Ray", 'name="\\e[2J"', 'scales=["\\e[2J"]', "--\x1b[2J"],
    ids=["key", "variant", "name", "value", "flag"],
)
def test_escape_characters_do_not_reach_the_terminal(tqperf, override):
    done = tqperf("run", override)
    assert done.status == 2 and (done.out + done.err).replace("\n", "").isprintable()
