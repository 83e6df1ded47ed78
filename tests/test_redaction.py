import dataclasses
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.made_history import add_nights
from support.suites import write_suite

from tqperf.errors import InputError
from tqperf.redaction import redact, redact_text, redact_variables
from tqperf.replay.rows import REQUESTS, RequestRow
from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.suites.load import load_suite
from tqperf.verdicts.history.runs import stored_history

SECRETS = {
    "HF_TOKEN": "hf_sesame1",
    "WANDB_KEY": "0sesame2",
    "DB_PASS": "open sesame3",
    "SLACK": "https://hooks.example.org/services/T1/sesame4",
    "HEADERS": "Authorization=Bearer sesame5",
    "MC_REDIS_LOGIN": "sesame6",
}
TUNING = {"OMP_NUM_THREADS": "4", "MC_MS_FILTERS": "mlx5_0", "MALLOC_ARENA_MAX": "1", "TQ_LOGGING_LEVEL": "DEBUG"}


def test_a_manifest_keeps_tuning_variables_and_no_other_value(tmp_path):
    suite = load_suite(write_suite(tmp_path, {"env": {"backend": "Ray", "env": SECRETS | TUNING}}))
    stored = redact({"suite": dataclasses.asdict(suite), "variables": SECRETS})
    variant = stored["suite"]["variants"]["env"]
    assert "sesame" not in json.dumps(stored)
    assert variant["backend"] == "Ray" and variant["env"].items() > TUNING.items()
    assert redact(stored) == stored
    assert redact_text(f"cannot post to {SECRETS['SLACK']} with mlx5_0") == "cannot post to *** with mlx5_0"


@settings(max_examples=8)
@given(st.text(min_size=1), st.text(min_size=1))
def test_hidden_values_differ_exactly_when_the_values_do(one, other):
    first, again, second = (redact_variables({"MODE": value}) for value in (one, one, other))
    assert first == again and (first == second) == (one == other)


def test_a_new_credential_is_no_new_setting():
    assert redact_variables({"HF_TOKEN": "old"}) == redact_variables({"HF_TOKEN": "new"}) == {"HF_TOKEN": "***"}


@pytest.mark.parametrize(
    "override",
    [
        "variants.simple.env={HF_TOKEN: sesame}",
        "variants.simple.env={OMP_NUM_THREADS: 4, X: sesame}",
        "variants.simple.env.HF_TOKEN='open sesame'",
        'variants.simple.env.DB_PASS="open sesame"',
        "variants.simple.env.HF_TOKEN=123-sesame",
        "variants.simple.env.OMP_NUM_THREADS=sesame",
        "variants[simple][env][X]=sesame",
        "variants.simple={env: {X: sesame}}",
        "variants={simple: {\nenv: {X: sesame}}}",
    ],
)
def test_no_spelling_of_an_env_override_reaches_prefect_and_a_retry_is_refused(override):
    assert "sesame" in str(load_suite("quick", [override]).variants["simple"].env)
    kept = ["iterations=3", "variants.simple.env.OMP_NUM_THREADS=4"]
    hidden, *rest = redact({"overrides": [override, *kept]})["overrides"]
    assert "sesame" not in hidden and rest == kept
    with pytest.raises(InputError, match="was hidden"):
        load_suite("quick", [hidden])


@pytest.mark.parametrize("value", ["{X: sesame", "X=sesame", "{X: [sesame]}", "{X: 'sesame${'}", "{X: {sesame: 1}}"])
def test_a_mistake_in_env_is_not_quoted(value):
    with pytest.raises(InputError, match="env") as raised:
        load_suite("quick", [f"variants.simple.env={value}"])
    assert "sesame" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("password='open sesame' next", "password=*** next"),
        ("password=123456 token=123-abc", "password=*** token=***"),
        ("Authorization=Bearer abc.def ok", "Authorization=Bearer *** ok"),
        ("{'Authorization': 'Bearer abc'}", "{'Authorization': 'Bearer ***'}"),
        ("bytes_per_token=16 max_tokens=9", "bytes_per_token=16 max_tokens=9"),
        ("s3://key:secret@bucket/a", "s3://***@bucket/a"),
    ],
)
def test_secrets_in_text(text, shown):
    assert redact_text(text) == shown


def test_a_series_whose_old_runs_stored_a_value_goes_on_under_its_id(monkeypatch):
    def nights(count, env, hidden):
        with monkeypatch.context() as patch:
            if not hidden:
                patch.setattr("tqperf.results.writer.redact", lambda document: document)
            add_nights(Store(), count, suite={"variants": {"tcp": {"env": env}}})

    nights(2, {"MODE": "fast", "HF_TOKEN": "***"}, hidden=False)
    nights(3, {"MODE": "fast", "HF_TOKEN": "hf_new"}, hidden=True)
    nights(1, {"MODE": "slow", "HF_TOKEN": "hf_new"}, hidden=True)
    gets = [series for series in stored_history(Store()).series if "/get" in series.name]
    assert [len(series.points) for series in gets] == [5, 1]
    assert gets[0].id == "af8d9040fbfd565a"  # what version 0.1.0 calls it, and so what its notes say
    assert b"fast" not in Store().read(Store().run_ids()[2], "manifest.json")


@pytest.mark.parametrize(
    "override",
    [
        "variants.a.config={password: sesame}",
        "variants.a.config={db: [{api_key: sesame}]}",
        "variants.a.config={password:sesame}",
        "variants.a.config={password: 'sesame",
        "variants.a.config.password=[open, sesame]",
        "variants.a.settings.credentials.user=sesame",
        "variants.a={config: {auth_token: 'open\n  sesame'}}",
    ],
)
def test_an_override_is_hidden_by_its_keys_at_any_depth(override):
    kept = ["name=password-test", "variants.secret.backend=Ray", "variants.a.config={protocol: tcp}"]
    assert redact([override, *kept], "overrides") == [f"{override.partition('=')[0]}=***", *kept]
    with pytest.raises(InputError) as raised:
        load_suite("quick", [override])
    assert "sesame" not in str(raised.value)


def test_any_value_under_a_credentials_key_is_hidden():
    hidden = {"password": ["a"], "api_key": 1234, "credentials": {"user": "a"}}
    kept = {"bytes_per_token": 16, "use_token": True, "secret": None, "variants": {"token": {"backend": "Ray"}}}
    assert redact(hidden | kept) == dict.fromkeys(hidden, "***") | kept
    assert redact({"results": "s3://KEY:1/a@b/c@bucket/runs"}) == {"results": "s3://***@bucket/runs"}


def test_a_setting_from_the_environment_is_hidden_and_still_tells_series_apart(monkeypatch):
    def stored(value):
        monkeypatch.setenv("POOL", value)
        overrides = ["variants.main.config={pool: '${oc.env:POOL}', size: '${oc.decode:${oc.env:POOL}}', units: 2}"]
        return redact(dataclasses.asdict(load_suite("legacy", overrides)))["variants"]["main"]["config"]

    first, again, other = map(stored, ("7101", "7101", "7102"))
    assert first == again == redact(first) and first["pool"] != other["pool"] and first["size"] != other["size"]
    assert (first["pool"][:3], first["size"][:3], first["units"]) == ("***", "***", 2)


@pytest.mark.parametrize("key", ["iterations", "scales", "scenario", "variants.simple.backend", "variants.simple"])
def test_a_bad_value_from_the_environment_is_not_quoted(monkeypatch, key):
    monkeypatch.setenv("PLAIN", "Open Sesame " * 9 + key)
    with pytest.raises(InputError) as raised:
        load_suite("quick", [f"{key}=${{oc.env:PLAIN}}"])
    assert "sesame" not in str(raised.value).lower()


def test_a_value_of_several_lines_is_hidden_however_it_is_printed(tmp_path):
    value = "sesame-one\nab\n'sesame-two'"
    load_suite(write_suite(tmp_path, {"a": {"backend": "Ray", "env": {"PEM": value}}}))
    logged = "".join(f"[a, round 1, writer] {line}\n" for line in value.splitlines())
    printed = [logged, repr(value), json.dumps(value), " ".join(value.split())]
    assert list(map(redact_text, printed)) == ["[a, round 1, writer] ***\n", '"***"', '"***"', "***"]
    assert redact_text("was sesame- … e-two' here") == "was *** … *** here"


def test_a_variable_does_not_hide_a_variants_name(tmp_path):
    load_suite(write_suite(tmp_path, {"mooncake-tcp": {"backend": "Ray", "env": {"MODE": "mooncake"}}}))
    assert redact_text("mooncake-tcp failed") == "mooncake-tcp failed"


def test_a_stored_log_and_a_rows_error_lose_secrets_and_escapes(store, tmp_path):
    load_suite(write_suite(tmp_path, {"a": {"backend": "Ray", "env": {"HOOK": "stored-sesame"}}}))
    writer, text = store.begin(Manifest.new("replay", "a", {}, {})), "\x1b[31mstored-sesame\x1b[0m\x1b]0;title\x07"
    writer.write("run.log", text.encode())
    writer.append(
        REQUESTS, [RequestRow(request=0, line=1, due_s=0, bytes=1, status="failed", error=text, lateness_s=0)]
    )
    (row,) = store.rows(writer.manifest.run_id, REQUESTS)
    assert row.error == store.read(writer.manifest.run_id, "run.log").decode() == "***\ufffd]0;title\ufffd"
