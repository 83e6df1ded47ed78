"""One `tqperf serve`, with its own Prefect server and an S3 server, lives through a few days' events."""

import io
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pyarrow.parquet as pq
import pytest
from PIL import Image
from pyarrow import fs
from support.browser import RENDERED_CHARTS, browser
from support.scratch import UNITS, Scratch
from support.services import SHORT, TQPERF, Api, private_environment, service
from support.waiting import free_port, wait_for

pytestmark = pytest.mark.system


@contextmanager
def serving(flags, env, log):
    with service([TQPERF, "serve", *flags], env, log) as process:
        wait_for(lambda: "Serving until" in log.read_text() or process.poll() is not None, "tqperf serve", 240)
        assert process.poll() is None, log.read_text()
        yield process


@pytest.fixture(scope="module")
def site(tmp_path_factory, s3_server):
    folder, port = tmp_path_factory.mktemp("serve"), free_port()
    bucket, log = s3_server.new_bucket(), folder / "serve.log"
    env = private_environment(folder, **s3_server.environment, CUDA_VISIBLE_DEVICES="")
    store = f"s3://{s3_server.key}:{s3_server.secret}@{bucket}"
    times = ["--nightly-at", "30 1 29 2 *", "--timezone", "asia/tokyo"]
    Scratch(folder / "fork").commit("Copy")
    flags = ["--port", port, "--results", store, "--follow", f"git+file://{folder}/fork@main", *times]
    with serving(flags, env, log) as process:
        ui = f"http://127.0.0.1:{port}"
        yield SimpleNamespace(
            folder=folder,
            s3=s3_server,
            bucket=bucket,
            flags=flags,
            env=env | {"PREFECT_API_URL": f"{ui}/api"},
            log=log,
            process=process,
            ui=ui,
            api=Api(f"{ui}/api"),
        )


def run_deployment(site, name, **parameters):
    """What `prefect deployment run --watch` exited with, and the flow run."""
    command = [sys.executable, "-m", "prefect", "deployment", "run", name, "--watch", "--watch-interval", "1"]
    watch = subprocess.run(
        [*command, "--params", json.dumps(parameters)], env=site.env, timeout=300, capture_output=True
    )
    return watch.returncode, site.api.runs_of(name)[-1]


def paths(site):
    listed = site.s3.filesystem().get_file_info(fs.FileSelector(site.bucket, recursive=True))
    return [info.path for info in listed if info.is_file]


def objects(site):
    bucket = site.s3.filesystem()
    return {path: bucket.open_input_stream(path).read() for path in paths(site)}


@pytest.fixture(scope="module")
def interrupted(site):
    """A run during which the S3 server stopped."""
    overrides = [*SHORT, "name=interrupted", "iterations=10"]
    run = site.api.start("tq-breakdown/quick", parameters={"overrides": overrides})
    wait_for(lambda: site.s3.holds(site.bucket, "runs/*/iterations/*"), "the first stored iteration", 240)
    site.s3.stop()
    try:
        return site.api.ended(run)
    finally:
        site.s3.start()


@pytest.fixture(scope="module")
def quick(site, interrupted):
    status, run = run_deployment(site, "tq-breakdown/quick", overrides=SHORT[:-1])
    assert status == 0, run["state"]["message"]
    return run


@pytest.fixture(scope="module")
def cancelled(site):
    """A run that was cancelled while another, which somebody had named, was waiting for it."""
    before = set(psutil.Process(site.process.pid).children(recursive=True))
    path = f"deployments/{site.api.deployment('tq-breakdown/quick')['id']}/create_flow_run"
    run = site.api.call("POST", path, parameters={"overrides": [*SHORT, "name=cancelled", "iterations=50000"]})
    wait_for(lambda: site.api.call("GET", f"flow_runs/{run['id']}")["state_type"] == "RUNNING", "the first run", 240)
    second = site.api.call("POST", path, name="memory-experiment", parameters={"suite": "no-such-suite\x1b[2J"})
    wait_for(lambda: site.s3.holds(site.bucket, "runs/*-cancelled-*/iterations/part-00002*"), "three iterations", 240)

    def waiting():
        now = site.api.call("GET", f"flow_runs/{second['id']}")
        return now["state_name"] == "WaitingItsTurn" and now

    second = wait_for(waiting, "the second run to say why it waits", 90)
    family = set(psutil.Process(site.process.pid).children(recursive=True)) - before
    site.api.call("POST", f"flow_runs/{run['id']}/set_state", state={"type": "CANCELLING"})
    return SimpleNamespace(run=site.api.ended(run), waiting=second, family=family)


def family_of(process):
    return set(psutil.Process(process.pid).children(recursive=True))


def measuring(site, name, deployment="tq-breakdown/quick", iterations=50_000):
    """A run that has stored its first iteration."""
    run = site.api.start(deployment, parameters={"overrides": [*SHORT, f"name={name}", f"iterations={iterations}"]})
    wait_for(lambda: site.s3.holds(site.bucket, f"runs/*-{name}-*/iterations/*"), "an iteration", 240)
    return run


def stored(site, name, file):
    found = [path for path in paths(site) if f"-{name}-" in path and path.endswith(file)]
    return found and json.loads(site.s3.filesystem().open_input_stream(found[0]).read())


def test_serve_says_where_the_ui_is_and_how_to_reach_it(site):
    assert f"UI: {site.ui}" in site.log.read_text()
    assert f"export PREFECT_API_URL={site.ui}/api" in site.log.read_text()


def test_a_schedule_that_cannot_run_here_starts_paused_with_the_reason(site):
    (nightly,) = site.api.deployment("tq-breakdown/nightly")["schedules"]
    assert (nightly["active"], nightly["schedule"]["cron"], nightly["schedule"]["timezone"]) == (
        True,
        "30 1 29 2 *",
        "Asia/Tokyo",
    )
    gdr = site.api.deployment("tq-breakdown/gdr")
    assert [schedule["active"] for schedule in gdr["schedules"]] == [False]
    assert "no free GPU" in gdr["description"]
    assert "no free GPU" in site.log.read_text()


def test_every_parameter_of_the_form_is_described(site):
    for name in ("tq-breakdown/quick", "tq-breakdown/baseline", "tq-replay/replay"):
        parameters = site.api.deployment(name)["parameter_openapi_schema"]["properties"]
        assert parameters.keys() >= {"results", "ray_address"}
        assert all(parameter["description"] for parameter in parameters.values())


def test_a_deployment_puts_parquet_and_charts_in_the_bucket(site, quick):
    stored = {path: data for path, data in objects(site).items() if "-quick-" in path}
    (cells,) = [pq.read_table(io.BytesIO(data)).to_pylist() for path, data in stored.items() if "/cells/" in path]
    assert {(cell["op"], cell["n"]) for cell in cells} == {(op, 2) for op in ("put", "list", "get", "clear")}
    (chart,) = [data for path, data in stored.items() if path.endswith("/breakdown.png")]
    assert Image.open(io.BytesIO(chart)).width > 1000


def test_the_run_has_readable_names_and_progress(site, quick):
    (run_id,) = {path.split("/")[2] for path in objects(site) if "-quick-" in path}
    assert re.fullmatch(rf"quick {run_id} \(\w+-\w+\)", quick["name"]) and set(quick["tags"]) == {"quick", run_id}
    assert "ceilings=false" in site.api.artifacts(quick, "markdown")[0]["data"].replace("\\", "")
    wait_for(lambda: any(name.startswith("PUT simple") for name in site.api.task_names(quick)), "the task runs")
    assert [artifact["data"] for artifact in site.api.artifacts(quick, "progress")] == [100]


def test_chromium_finds_a_run_by_its_id_in_the_store_and_goes_to_its_chart(site, quick, tmp_path):
    (artifact,) = site.api.artifacts(quick, "markdown")

    def click(selector, condition):
        found = f"[...document.querySelectorAll('{selector}')].find(item => {condition})"
        page.wait_for(f"Boolean({found})")
        page.evaluate(f"{found}.dispatchEvent(new MouseEvent('mousedown', {{bubbles: true}})); {found}.click()")

    with browser(tmp_path / "chromium") as page:
        page.open(re.search(r"UI: (\S+)", site.log.read_text())[1], width=1600, height=1000)
        click("a", "item.href.endsWith('/runs')")
        click("a", f"item.innerText.includes('{quick['name'].split()[1]}')")
        click("[role=tab]", "item.innerText.includes('Artifacts')")
        click("a", "item.href.includes('/artifacts/') && item.innerText.includes('tqperf-quick')")
        page.wait_for(f"location.href.includes('{artifact['id']}') && {RENDERED_CHARTS}")
        page.wait_for("document.body.textContent.includes('Largest stage')")
        page.screenshot(Path(os.environ.get("TQPERF_TEST_SCREENSHOT") or tmp_path / "ui.png"))


def test_stopping_the_s3_server_mid_run_loses_nothing(site, interrupted, quick):
    assert interrupted["state_type"] == "COMPLETED"
    (artifact,) = site.api.artifacts(interrupted, "markdown")
    assert "/tqperf/spool/" in artifact["data"]
    stored = {path: data for path, data in objects(site).items() if "-interrupted-" in path}
    parts = [pq.read_table(io.BytesIO(data)) for path, data in stored.items() if "/iterations/" in path]
    assert sum(part.num_rows for part in parts) == (2 + 10) * 4
    assert {Path(path).name for path in stored} >= {"manifest.json", "status.json", "breakdown.png", "report.html"}
    assert not list(site.folder.glob("tqperf/spool/*/runs/*"))


def test_gdr_without_the_hardware_fails_with_preflights_message_and_is_no_night(site):
    status, run = run_deployment(site, "tq-breakdown/gdr")
    assert (status, run["state_type"]) == (1, "FAILED")
    assert "no free GPU" in run["state"]["message"]
    assert "no free GPU" in site.api.artifacts(run, "markdown")[0]["data"]
    assert "Traceback" not in wait_for(lambda: "no free GPU" in (log := site.api.log(run)) and log, "the log")
    assert not any("-gdr-" in path for path in paths(site))


def test_a_night_follows_the_branch_beside_a_reference_and_outlives_its_server(site):
    assert f"Follows git+file://{site.folder}/fork@main" in site.log.read_text()
    assert "/fork@" in site.api.deployment("tq-breakdown/nightly")["description"]
    run = measuring(site, "night", "tq-breakdown/nightly", iterations=8)
    (server,) = [each for each in family_of(site.process) if each.cmdline()[1:3] == ["-m", "uvicorn"]]
    server.kill()
    wait_for(lambda: "The Prefect server is back" in site.log.read_text(), "the restart")
    assert "The Prefect server has died" in site.log.read_text()
    assert site.api.ended(run)["state_type"] == "COMPLETED"
    assert stored(site, "night", "manifest.json")["suite"]["variants"].keys() == {"simple", "simple@reference"}
    assert "follows nothing" not in site.api.artifacts(run, "markdown")[0]["data"]


def test_a_late_run_says_what_it_waits_for_and_then_runs_under_its_own_name(site, cancelled):
    assert "Waits for the run 'quick 20" in cancelled.waiting["state"]["message"]
    refused = site.api.ended(cancelled.waiting)
    assert refused["name"] == "memory-experiment" and refused["tags"][0].startswith("no-such-suite")


def test_an_escape_character_in_a_parameter_does_not_reach_the_terminal_of_serve(site, cancelled):
    site.api.ended(cancelled.waiting)
    said = wait_for(lambda: "no-such-suite" in (log := site.log.read_text()) and log, "the refusal")
    assert "\x1b" not in said


def test_after_a_retry_the_page_is_that_of_the_last_attempt(site, cancelled):
    run = site.api.ended(cancelled.waiting)
    assert "no-such-suite" in site.api.artifacts(run, "markdown")[0]["data"].replace("\\", "")
    site.api.call("PATCH", f"flow_runs/{run['id']}", parameters={"suite": "quick", "overrides": ["iterations=0"]})
    site.api.call("POST", f"flow_runs/{run['id']}/set_state", state={"type": "SCHEDULED", "name": "AwaitingRetry"})
    assert site.api.ended(run)["run_count"] == 2
    (page,) = site.api.artifacts(run, "markdown")
    assert "must be from 1" in page["data"] and "such" not in page["data"]


def test_200_starts_in_a_row_get_no_503(site):
    """They are due next year. Meanwhile a second client writes, as the server's own services do."""
    url = f"{site.api.url}/deployments/{site.api.deployment('tq-breakdown/baseline')['id']}/create_flow_run"
    state = {"type": "SCHEDULED", "state_details": {"scheduled_time": f"{datetime.now(UTC) + timedelta(days=365)}"}}
    with httpx.Client(trust_env=False, timeout=60) as client, ThreadPoolExecutor(2) as pool:
        answers = list(pool.map(lambda _: client.post(url, json={"state": state}).status_code, range(200)))
    assert answers == [201] * 200
    which = {"name": {"any_": ["baseline"]}}
    assert site.api.call("POST", "flow_runs/count", deployments=which) == 200


def test_cancelling_a_run_ends_its_processes_and_keeps_its_iterations_and_charts(site, cancelled):
    assert cancelled.run["state_type"] == "CANCELLED"
    assert len(cancelled.family) > 5
    assert psutil.wait_procs(cancelled.family, timeout=60)[1] == []
    stored = {Path(path).name: data for path, data in objects(site).items() if "-cancelled-" in path}
    assert json.loads(stored["status.json"]).items() >= {"status": "partial", "cancelled": True}.items()
    assert "breakdown.png" in stored and b">cancelled<" in stored["report.html"]
    (page,) = site.api.artifacts(cancelled.run, "markdown")
    assert page["data"].splitlines()[0].endswith(": cancelled") and "data:image/png" in page["data"]


def test_a_deleted_run_stops_as_cancelled(site):
    before = family_of(site.process)
    run = measuring(site, "deleted")
    family, said = family_of(site.process) - before, len(site.log.read_text())
    site.api.call("DELETE", f"flow_runs/{run['id']}")
    assert psutil.wait_procs(family, timeout=90)[1] == []
    assert stored(site, "deleted", "status.json")["cancelled"]
    assert site.api.artifacts(run, "markdown") == []
    assert "Traceback" not in site.log.read_text()[said:]


def test_a_suspended_run_is_cancelled_and_says_that_it_cannot_go_on(site):
    run = measuring(site, "suspended")
    state = {"type": "PAUSED", "name": "Suspended", "state_details": {"pause_reschedule": True}}
    site.api.call("POST", f"flow_runs/{run['id']}/set_state", state=state)
    ended = site.api.ended(run)
    assert ended["state_type"] == "CANCELLED" and "cannot be suspended and resumed" in ended["state"]["message"]
    assert stored(site, "suspended", "status.json")["cancelled"]


def test_a_review_from_the_form_is_found_by_its_commits_and_shows_its_verdict_and_ratios(site, tmp_path):
    scratch = Scratch(tmp_path / "repo")
    base = scratch.commit("Start")
    new = scratch.plant(UNITS, "_group_by_hash", "import time; time.sleep(0.3)").commit("Route with care")
    box = "scales=[tiny] rounds=2, iterations=4 probes=false soak_s=0"
    parameters = {"base": "main~1", "new": "main", "overrides": [box]}
    secret = {"overrides": [f"{box} variants.simple.env.MY_TOKEN=hunter2hunter2"]}
    refused = site.api.ended(site.api.start("tq-breakdown/review", parameters=parameters | secret))
    assert "the parameter `repo`" in refused["state"]["message"] and {"review", "main"} <= set(refused["tags"])

    run = site.api.ended(site.api.start("tq-breakdown/review", parameters=parameters | {"repo": str(scratch.folder)}))
    assert {"review", "slower", base, new, new[:8]} <= set(run["tags"]), run["state"]["message"]
    (artifact,), (progress,) = site.api.artifacts(run, "markdown"), site.api.artifacts(run, "progress")
    assert artifact["description"].startswith(f"Slower: {new[:8]} “Route with care” against {base[:8]}")
    assert (progress["data"], progress["description"]) == (100, "Ended: slower")
    assert "hunter2" not in f"{refused}{run}{artifact}"
    with browser(tmp_path / "chromium") as page:
        page.open(f"{site.ui}/artifacts/artifact/{artifact['id']}", width=1400)
        heading = "[...document.querySelectorAll('th')].find(each => each.textContent == 'Interval')"
        right = page.wait_for(f"{heading}?.getBoundingClientRect().right")
        page.screenshot(tmp_path / "ui.png")
        assert right <= page.evaluate(f"Math.min(1400, {heading}.closest('div').getBoundingClientRect().right)")
        assert "&nbsp;" not in page.evaluate("document.body.innerText")


def test_a_second_serve_leaves_the_nights_as_they_are(site):
    command = [TQPERF, "serve", *map(str, site.flags), "--gdr-at", "off"]
    other = subprocess.run(command, env=site.env, cwd=site.folder, capture_output=True, text=True, timeout=240)
    assert other.returncode == 2 and "Another `tqperf serve`" in other.stderr
    with serving(site.flags, site.env, site.folder / "second.log") as second:
        second.terminate()
        assert second.wait(60) == 0
    nightly = site.api.deployment("tq-breakdown/nightly")
    assert (nightly["paused"], [each["active"] for each in nightly["schedules"]]) == (False, [True])


def test_runs_that_were_started_by_hand_have_failed_no_night(site, cancelled):
    assert site.api.ended(cancelled.waiting)["state_type"] == "FAILED"
    assert site.api.failing_nights() == []


def test_no_secret_is_in_logs_parameters_artifacts_or_the_bucket(site, quick):
    everything = [site.log.read_bytes(), *objects(site).values()]
    everything += [path.read_bytes() for path in site.folder.glob("prefect/prefect.db*")]
    assert len(everything) > 10
    assert not any(site.s3.secret.encode() in data for data in everything)


def test_a_killed_serve_takes_its_run_with_it_and_the_next_keeps_the_uis_pause_and_ends_on_ctrl_c(site):
    nightly = site.api.deployment("tq-breakdown/nightly")
    site.api.call("PATCH", f"deployments/{nightly['id']}/schedules/{nightly['schedules'][0]['id']}", active=False)
    run = measuring(site, "orphan")
    family = family_of(site.process)
    site.process.kill()
    wait_for(lambda: not [each for each in family if is_alive(each)], "the run and the server to end", 50)
    assert stored(site, "orphan", "status.json")["cancelled"]

    env = {name: value for name, value in site.env.items() if name != "PREFECT_API_URL"}
    with serving(site.flags, env, log := site.folder / "again.log") as process:
        assert site.api.ended(run, seconds=5)["state_type"] == "CANCELLED"
        assert "Asia/Tokyo, PAUSED in the UI" in log.read_text()
        site.api.call("PATCH", "v2/concurrency_limits/tqperf-cluster", active_slots=0)  # saves waiting a minute
        run, family = measuring(site, "stopped"), family_of(process)
        for member in (process, *(each for each in family if os.getpgid(each.pid) == os.getpgid(process.pid))):
            member.send_signal(signal.SIGINT)  # as a terminal does
        assert process.wait(60) == 0
    assert stored(site, "stopped", "status.json")["cancelled"]
    database = sqlite3.connect(site.folder / "prefect" / "prefect.db")
    assert database.execute("SELECT state_type FROM flow_run WHERE id = ?", (run["id"],)).fetchone() == ("CANCELLED",)
    assert psutil.wait_procs(family, timeout=30)[1] == []
    assert "Traceback" not in log.read_text()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
