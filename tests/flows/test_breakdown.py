"""The flow. The first test is the one real run of `make test`: the command as a newcomer types it."""

import json
import subprocess
import sys

import pytest
from support.interface import assert_released_keys
from support.services import Api

from tqperf.errors import InputError
from tqperf.flows.breakdown import breakdown

pytestmark = pytest.mark.cluster


def test_quick_measures_both_backends_and_shows_the_released_tasks(on_prefect):
    small = ["scales=[tiny]", "rounds=1", "warmup=0", "iterations=2"]
    command = [sys.executable, "-m", "tqperf", "run", *small, "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    document = json.loads(done.stdout)
    assert_released_keys("run", document, measured=True)
    assert {(cell["backend"], cell["op"], cell["n"]) for cell in document["cells"]} == {
        (backend, op, 2) for backend in ("SimpleStorage", "MooncakeStore") for op in ("put", "list", "get", "clear")
    }
    assert all(sum(cell["stages_s"].values()) == pytest.approx(cell["total_s"]) for cell in document["cells"])

    tasks = {"cluster setup", "report", "start simple, round 1", "start mooncake, round 1"} | {
        f"{task} {variant} tiny dense, round 1, iteration {number}"
        for task in ("prepare", "PUT", "list", "GET", "clear", "parse", "store")
        for variant in ("simple", "mooncake")
        for number in (1, 2)
    }
    Api(on_prefect).assert_latest_run_shows("tq-breakdown", tasks)


@pytest.mark.system
def test_the_flow_reviews_two_versions_and_shows_later_rounds_as_one_task(on_prefect, ray_address):
    overrides = ["scales=[tiny]", "rounds=2", "iterations=2", "budget_s=300"]
    document = breakdown("review", overrides, ray_address=ray_address, base="installed", new="installed")
    assert (document["kind"], document["status"]) == ("ab", "ok")
    assert {(each["a"], each["b"], each["paired"], each["basis"]) for each in document["comparisons"]} <= {
        ("base", "new", True, "work"),
        ("base", "new", True, "time"),
    }
    tasks = {"PUT new tiny dense, round 1, iteration 2", "take turns at tiny dense, round 2"}
    Api(on_prefect).assert_latest_run_shows("tq-breakdown", tasks)
    with pytest.raises(InputError, match="Give `new`"):
        breakdown("review", base="installed")
