"""Long-running commands and the Prefect API, as a user meets them."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import httpx
import psutil

from support.waiting import wait_for

TQPERF = str(Path(sys.executable).with_name("tqperf"))
SHORT = ["scales=[tiny]", "iterations=2", "rounds=1", "ceilings=false", "variants.mooncake=null"]


def private_environment(folder, **added):
    kept = {
        name: value for name, value in os.environ.items() if not name.startswith(("PREFECT", "TQPERF", "RAY_A", "AWS"))
    }
    homes = {"PREFECT_HOME": str(folder / "prefect"), "TQPERF_HOME": str(folder / "tqperf")}
    return kept | homes | {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false", "COLUMNS": "400"} | added


@contextmanager
def service(command, env, log):
    """Runs `command` in the folder of `log`, which gets its output, and ends it with all that it started."""
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)), env=env, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        family = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        process.send_signal(signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            process.wait(30)
        for member in (process, *family):
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


class Api:
    def __init__(self, url):
        self.url = url

    def call(self, method, path, **body):
        answer = httpx.request(method, f"{self.url}/{path}", json=body or None, timeout=60, trust_env=False)
        return answer.raise_for_status().json() if answer.content else None

    def is_up(self):
        with suppress(httpx.HTTPError):
            return self.call("GET", "health")

    def deployment(self, name):
        return self.call("GET", f"deployments/name/{name}")

    def runs_of(self, deployment):
        which = {"id": {"any_": [self.deployment(deployment)["id"]]}}
        return self.call("POST", "flow_runs/filter", deployments=which, sort="EXPECTED_START_TIME_ASC")

    def start(self, deployment, **body):
        return self.call("POST", f"deployments/{self.deployment(deployment)['id']}/create_flow_run", **body)

    def failing_nights(self, since=None):
        """The messages of the events so far, oldest first."""
        which = {"event": {"name": ["tqperf.health.failing"]}, "order": "ASC"}
        if since:
            which["occurred"] = {"since": since.isoformat(), "until": (since + timedelta(days=1)).isoformat()}
        return [event["payload"]["message"] for event in self.call("POST", "events/filter", filter=which)["events"]]

    def ended(self, run, seconds=240):
        def final():
            now = self.call("GET", f"flow_runs/{run['id']}")
            return now["state_type"] in ("COMPLETED", "FAILED", "CRASHED", "CANCELLED") and now

        return wait_for(final, f"the end of {run['name']}", seconds)

    def artifacts(self, run, kind):
        which = {"flow_run_id": {"any_": [run["id"]]}, "type": {"any_": [kind]}}
        return self.call("POST", "artifacts/filter", artifacts=which)

    def log(self, run):
        lines = self.call("POST", "logs/filter", logs={"flow_run_id": {"any_": [run["id"]]}})
        return "\n".join(line["message"] for line in lines)

    def task_names(self, run):
        return [task["name"] for task in self.call("POST", "task_runs/filter", flow_runs={"id": {"any_": [run["id"]]}})]

    def assert_latest_run_shows(self, flow, tasks):
        """The server learns of task runs in batches, after the flow has returned."""
        (run,) = self.call(
            "POST", "flow_runs/filter", flows={"name": {"any_": [flow]}}, sort="START_TIME_DESC", limit=1
        )
        wait_for(lambda: set(self.task_names(run)) >= tasks, f"the tasks {sorted(tasks)}", 60)
