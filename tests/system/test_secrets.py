"""A value is planted in every input, and sought in every output."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet as pq
import pytest
from support import sweeps
from support.pfw import call, write
from support.scratch import UNITS, Scratch
from support.suites import write_suite

from tqperf.cli.progress import watching
from tqperf.flows.hosting.server import temporary_server

pytestmark = pytest.mark.system

PLANTED = "sesame"
NUMBER = 735_915_824_601
ENVIRONMENT = {
    "PLAIN_POOL": "pool-sesame-0",
    "PLAIN_NAME": "name-sesame-1",
    "PLAIN_NUMBER": str(NUMBER),
    "CI_PRIVATE_KEY": "key-sesame-2\nkey-sesame-3",
}
# The version under test has these keys, prints all that it was given, and fails with it if it is told to.
KEYS = "  SimpleStorage:\n    pool: ''\n    size: 0\n    password: []\n    db: {}\n    more: {}\n"
BLAB = """
import os
told = [os.environ.get(name) for name in ("HOOK", "PEM", "EXTRA", "CI_PRIVATE_KEY")]
print("blab \\x1b]0;title\\x07", *told, told, self.config, sep="\\n", flush=True)
if os.environ.get("FAIL"):
    raise RuntimeError(f"blab \\x1b[2J {told} {self.config}")
"""
FLOW = """
import json, pkgutil, sys
try:
    print(pkgutil.resolve_name(f"tqperf.flows.{sys.argv[1]}:{sys.argv[1]}")(**json.loads(sys.argv[2])))
except Exception as error:
    print(error)
"""


class Refusing(BaseHTTPRequestHandler):
    def refuse(self):
        self.send_error(403)

    do_GET = do_HEAD = do_PUT = do_POST = refuse

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def outputs(tmp_path_factory, ray_address):
    """Each output's text, by a name that begins with its kind."""
    folder, found = tmp_path_factory.mktemp("secrets"), {}
    scratch = Scratch(folder / "copy").replace("config.yaml", "  SimpleStorage:\n", KEYS)
    scratch.plant(UNITS, "_group_by_hash", BLAB)
    config = {
        "pool": "at-${oc.env:PLAIN_POOL}",
        "size": "${oc.decode:${oc.env:PLAIN_NUMBER}}",
        "password": ["list-sesame-4"],
        "db": {"credentials": {"user": "map-sesame-5"}, "api_key": NUMBER + 1, "url": "x://me:url-sesame-6@db"},
    }
    env = {"HOOK": "https://hooks.example.org/sesame-7", "PEM": "first-sesame-8\nsecond-sesame-9"}
    good = {"backend": "SimpleStorage", "transferqueue": str(scratch.folder), "config": config, "env": env}
    variants = {"good": good, "bad": good | {"env": env | {"FAIL": "1"}}}
    suite = write_suite(folder, variants, name="${oc.env:PLAIN_NAME}", warmup=0, iterations=1)
    overrides = ["variants.bad.config={more: {password: flow-sesame-10}}", "variants.bad.env.EXTRA=extra-sesame-11"]
    (folder / "load.csv").write_text("request_rate\n3\n")
    sweep = sweeps.write(folder / "sweep" / "a.json", sweeps.vllm())
    trace = write(folder / "t.pfw", [call("read", 0, 1, ret=1)])
    (folder / "prefect").mkdir()

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server, temporary_server(folder / "prefect") as api:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        bucket = f"s3://KEY:bucket-sesame-12@bucket/runs?endpoint_override={host}&scheme=http&region=us-east-1"
        repository = f"http://me:git-sesame-13@{host}/tq.git"
        homes = {"TQPERF_RESULTS": str(folder / "results"), "TQPERF_HOME": str(folder / "home")}
        environment = os.environ | ENVIRONMENT | homes | {"PREFECT_API_URL": api, "RAY_ADDRESS": ray_address}

        def start(name, *arguments):
            command = [sys.executable, *map(str, arguments)]
            done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
            found[name] = done.stdout + done.stderr

        for name, arguments in {
            "run": ["run", suite, *overrides, "--verbose", "--output_dir", folder / "old"],
            "json": ["report", "--format", "json"],
            "markdown": ["report", "--format", "markdown", "--verbose"],
            "replay": ["replay", folder / "load.csv", *overrides, "--suite", suite, "--variant", "bad", "--clients", 1],
            "doctor": ["doctor", suite, "variants.good.config.size=${oc.env:PLAIN_POOL}", "--format", "json"],
            "bucket": ["doctor", "legacy", "--results", bucket, "--format", "markdown"],
            "repository": ["ab", "a", "b", "--repo", repository, "--format", "json"],
        }.items():
            start(f"command {name}", "-m", "tqperf", *arguments)
        for name, parameters in {
            "breakdown": {"suite": str(suite), "overrides": overrides, "new": "b", "repo": repository},
            "replay": {"suite": str(suite), "variant": "bad", "overrides": overrides, "results": bucket},
            "serving": {"paths": [str(sweep)], "gpus": ["1"], "results": bucket},
            "analyze": {"path": str(trace), "settings": ["cluster.password=dask-sesame-14"], "ray_address": "local"},
        }.items():
            start(f"flow {name}", "-c", FLOW, name, json.dumps(parameters))
        server.shutdown()

    for file in (file for name in ("results", "old") for file in (folder / name).rglob("*") if file.is_file()):
        content = pq.read_table(file).to_pylist() if file.suffix == ".parquet" else file.read_text(errors="replace")
        found[f"file {file.relative_to(folder)}"] = f"{file.relative_to(folder)} {content}"
    (database,) = (folder / "prefect").rglob("*.db")
    with closing(sqlite3.connect(database)) as db:
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            found[f"prefect {table}"] = "\n".join(map(str, db.execute(f'SELECT * FROM "{table}"')))
    return found


def text_of(outputs, part):
    return "".join(text for name, text in outputs.items() if part in name)


def test_what_was_planted_was_really_used_and_printed(outputs):
    for part in ("command run", "command json", "command markdown", "run.log", "/requests/", "report.html"):
        assert "blab" in text_of(outputs, part), part
    assert "Bad value" in outputs["command doctor"] and "403" in outputs["command repository"]
    assert "the store" in outputs["command bucket"] and "the store" in outputs["flow serving"]
    assert "blab" in outputs["prefect artifact"] and "bucket/runs" in outputs["prefect flow_run"]


@pytest.mark.parametrize("kind", ["command", "file", "flow", "prefect"])
def test_no_output_holds_a_planted_value(outputs, kind):
    leaks = {
        name: text[max(0, at - 100) : at + 30]
        for name, text in outputs.items()
        for value in (PLANTED, str(NUMBER), str(NUMBER + 1))
        if name.startswith(kind) and (at := text.find(value)) >= 0
    }
    assert leaks == {}


def test_no_terminal_or_log_gets_an_escape_character(outputs):
    assert [name for name, text in outputs.items() if "\x1b" in text and not name.endswith(".png")] == []


def test_progress_loses_secrets_and_escape_characters(capfd):
    """Bisecting shows each commit's subject, which anybody may have written."""
    with watching() as watcher:
        for show in (watcher.say, watcher.doing):
            show(f"Measuring \x1b[2J s3://key:{PLANTED}@bucket")
    said = capfd.readouterr().err
    assert said.count("Measuring") == 2 and PLANTED not in said and "\x1b" not in said
