"""The production route: `deployments/prefect.yaml` and a process worker, from a wheel outside the checkout."""

import io
import json
import os
import shutil
import subprocess
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import yaml
from pyarrow import fs
from support.scratch import Scratch
from support.services import SHORT, Api, private_environment, service
from support.waiting import free_port, wait_for
from support.wheel import ROOT, build_wheel, install

from tqperf.results.store import Store

pytestmark = pytest.mark.system


@pytest.fixture(scope="module")
def pool(tmp_path_factory, s3_server):
    """Three scheduled runs of `nightly` come due before the worker starts."""
    folder, port = tmp_path_factory.mktemp("pool"), free_port()
    shutil.copytree(ROOT / "deployments", folder / "source" / "deployments")
    programs = install(build_wheel(folder), folder / "venv")
    shutil.copytree(ROOT / "deployments", folder / "deployments")
    prefect = [programs / "python", "-m", "prefect", "--no-prompt"]
    api = Api(f"http://127.0.0.1:{port}/api")
    env = private_environment(
        folder,
        **s3_server.environment,
        PATH=f"{programs}{os.pathsep}{os.environ['PATH']}",
        PREFECT_API_URL=api.url,
        TQPERF_FOLLOW=str(Scratch(folder / "fork").folder),
        PREFECT_SERVER_UI_ENABLED="false",
        PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS="2",
        PREFECT_WORKER_QUERY_SECONDS="2",
    )

    def run(*command):
        done = subprocess.run(command, env=env, cwd=folder, timeout=300, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    call, set_up = partial(run, *prefect), partial(run, *setup_of_compose())

    with service([*prefect, "server", "start", "--port", port], env, folder / "server.log"):
        wait_for(api.is_up, "the Prefect server", 240)
        set_up()
        miss_three_nights(api)
        with service([*prefect, "worker", "start", "--pool", "tqperf", "--limit", "1"], env, folder / "worker.log"):
            yield SimpleNamespace(folder=folder, s3=s3_server, api=api, call=call, set_up=set_up, programs=programs)


def setup_of_compose():
    """The command that makes the bucket, the pool and the deployments."""
    *shell, script = yaml.safe_load((ROOT / "infra" / "compose.yaml").read_text())["services"]["setup"]["command"]
    script = script.replace("$$", "$").replace("/deployments/", "deployments/")
    return *shell, f'prefect() {{ python -m prefect "$@"; }}\n{script}'


def miss_three_nights(api):
    nightly = api.deployment("tq-breakdown/nightly")
    schedules = f"deployments/{nightly['id']}/schedules"
    api.call("DELETE", f"{schedules}/{nightly['schedules'][0]['id']}")
    first = datetime.now(UTC) + timedelta(seconds=12)
    rule = f"DTSTART:{first:%Y%m%dT%H%M%S}\nRRULE:FREQ=SECONDLY;COUNT=3"
    api.call(
        "PATCH",
        f"deployments/{nightly['id']}",
        schedules=[{"schedule": {"rrule": rule, "timezone": "UTC"}, "active": True}],
        parameters={"suite": "nightly", "overrides": [*SHORT, "soak_s=5"]},
    )
    wait_for(lambda: len(api.runs_of("tq-breakdown/nightly")) == 3, "the scheduler")
    time.sleep(max(0, (first - datetime.now(UTC)).total_seconds() + 3))


@pytest.fixture(scope="module")
def nights(pool):
    return [pool.api.ended(run) for run in pool.api.runs_of("tq-breakdown/nightly")]


def test_the_schedule_fires_by_itself_and_of_missed_nights_only_the_last_measures(pool, nights):
    assert [(run["auto_scheduled"], run["state_name"]) for run in nights] == [
        (True, "Skipped"),
        (True, "Skipped"),
        (True, "Completed"),
    ]


def test_without_a_store_the_results_outlive_the_workers_temporary_folder(pool, nights):
    store = Store(pool.folder / "tqperf" / "results")
    assert len(store.run_ids()) == 1
    assert store.load().outcome.status == "ok"


def test_the_night_follows_the_workers_source(pool, nights):
    variants = Store(pool.folder / "tqperf" / "results").load().manifest.suite["variants"]
    sources = {name: variant["transferqueue"] for name, variant in variants.items()}
    assert sources == {"simple": str(pool.folder / "fork"), "simple@reference": "installed"}


def test_the_wheel_has_the_deployments_for_serve(pool):
    code = "from tqperf.flows.hosting.deployments import definitions; print(*(each['name'] for each in definitions()))"
    names = subprocess.check_output([pool.programs / "python", "-c", code], cwd=pool.folder, text=True).split()
    assert sorted(names) == sorted(each["name"] for each in pool.api.call("POST", "deployments/filter"))


def test_the_nightly_artifact_has_the_check_of_the_history(pool, nights):
    (artifact,) = pool.api.artifacts(nights[-1], "markdown")
    assert "## History" in artifact["data"]


def test_a_deployment_puts_parquet_and_charts_in_the_bucket(pool, nights):
    name, bucket = pool.s3.new_bucket(), pool.s3.filesystem()
    parameters = {"overrides": SHORT, "results": f"s3://{pool.s3.key}:{pool.s3.secret}@{name}"}
    pool.call(
        "deployment",
        "run",
        "tq-breakdown/quick",
        "--watch",
        "--watch-interval",
        "1",
        "--params",
        json.dumps(parameters),
    )
    (folder,) = [info.path for info in bucket.get_file_info(fs.FileSelector(f"{name}/runs"))]
    cells = pq.read_table(io.BytesIO(bucket.open_input_stream(f"{folder}/cells/part-00000.parquet").read()))
    assert cells["op"].to_pylist() == ["put", "list", "get", "clear"]
    assert bucket.open_input_stream(f"{folder}/breakdown.png").read(4) == b"\x89PNG"
    (run,) = pool.api.runs_of("tq-breakdown/quick")
    shown = [run, pool.api.log(run), pool.api.artifacts(run, "markdown"), (pool.folder / "worker.log").read_text()]
    assert pool.s3.secret not in json.dumps(shown)


def test_bringing_compose_up_again_keeps_what_was_done_in_the_ui(pool, nights):
    pool.set_up()
    nightly = pool.api.deployment("tq-breakdown/nightly")
    assert nightly["parameters"]["overrides"] == [*SHORT, "soak_s=5"]
    assert ["rrule" in each["schedule"] for each in nightly["schedules"]] == [True]


def test_deploying_again_leaves_a_pause(pool, nights):
    path = f"deployments/{pool.api.deployment('tq-breakdown/nightly')['id']}"
    paused = {"schedule": {"cron": "0 2 * * *"}, "slug": "nightly", "active": False}
    pool.api.call("PATCH", path, schedules=[paused], paused=True)
    pool.call("deploy", "--name", "nightly", "--prefect-file", "deployments/prefect.yaml")
    now = pool.api.call("GET", path)
    assert (now["paused"], [each["active"] for each in now["schedules"]]) == (True, [False])
