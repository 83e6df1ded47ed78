"""Every command keeps its JSON keys. The tests that really run, replay and bisect check theirs the same way."""

import shlex
import sys

import pytest
from support import pfw, sweeps
from support.interface import TESTS, assert_released_keys, copy_fixture

LINES = {
    "run": "report swept --results history",
    "replay": "report steps",
    "report of a bisection's round": "report bisect- --results history",
    "report of an import": "report made-up",
    "report of serving": "report jobs",
    "runs": "runs",
    "doctor": "doctor quick scales=[tiny]",
    "compare": "compare bisect- swept:tcp --results history",
    "check": "check --results history",
    "check --series": "check --series series.csv --value seconds",
    "accept": "accept --all --results history",
    "accept --undo": "accept --all --undo --results history",
    "exclude": "exclude fixture",
    "exclude --undo": "exclude fixture --undo",
    "import": f"import {shlex.quote(str(TESTS / 'legacy' / 'data' / 'baseline.csv'))}",
    "replay --dry-run of steps": "replay steps.csv --dry-run",
    "replay --dry-run of arrivals": "replay arrivals.csv --dry-run",
    "profile": f"profile -o new-profile --format json -- {shlex.quote(sys.executable)} -c pass",
    "export of a profile": "export profile",
    "export of a run": "export fixture",
    "analyze": "analyze trace.pfw --preset dlio --quantiles --view time_range,file_name",
    "analyze --preset stack": "analyze trace.pfw --preset stack",
    "analyze of a profile": "analyze profile",
    "serving": "serving logs --slo ttft.p99<=2s",
    "report of a run with steps and hotspots": "report stepped --results steps",
    "report of ab": "report quick-e63d --results steps",
    "report of tune": "report tune- --results steps",
    "report of a replay with the servers' parts": "report steps-ca8c --results steps",
    "compare of a run's variants": "compare quick-e63d --results steps",
    "compare of profiles": "compare stuck stuck",
    "analyze of a profile with an open call": "analyze stuck",
    "analyze of a profile with servers": f"analyze {shlex.quote(str(TESTS / 'fixtures' / 'profile-format-2-servers'))}",
    "check with references": "check --results references",
    "an error": "report absent",
}


@pytest.fixture
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    copy_fixture("store-format-1", "results")
    copy_fixture("store-format-1-history", "history")
    copy_fixture("profile-format-1", "profile")
    copy_fixture("store-format-1-references", "references")
    copy_fixture("store-format-1-steps", "steps")
    copy_fixture("profile-format-2", "stuck")
    (tmp_path / "series.csv").write_text("seconds\n" + "1\n" * 8 + "2\n" * 4)
    (tmp_path / "steps.csv").write_text("request_rate,latency_injection,p99_latency,node_0_cpu\n5,40,90,0.3\n")
    (tmp_path / "arrivals.csv").write_text("Timestamp,Request tokens,Response tokens\n0,10,1\n1,7,1\n")
    calls = [pfw.call("read", 0, 2, ret=4096, fname="/data/a"), pfw.call("open", 2, 3, fname="/proc/a")]
    pfw.write(tmp_path / "trace.pfw", [*calls, pfw.call("TorchFramework.compute", 3, 4, cat="ai_framework")])
    sweeps.job(tmp_path / "logs", 1, sweeps.vllm(8), sweeps.vllm(16, tps=1500.0))
    sweeps.job(tmp_path / "logs", 2)


@pytest.mark.parametrize("name", LINES)
def test_a_command_keeps_its_json_keys(tqperf, inputs, name):
    line = LINES[name] if "--format" in LINES[name] else f"{LINES[name]} --format json"
    assert_released_keys(name, tqperf(*shlex.split(line)).json, measured=name == "doctor")


@pytest.mark.parametrize("measured", [False, True])
def test_a_lost_key_or_another_type_is_noticed_and_a_new_key_is_not(tqperf, inputs, measured):
    document = tqperf("report", "swept", "--results", "history", "--format", "json").json
    assert_released_keys("run", document | {"new": 1}, measured)
    without_total = [{key: cell[key] for key in cell.keys() - {"total_s"}} for cell in document["cells"]]
    for change in ({"cells": without_total}, {"run_id": 7}):
        with pytest.raises(AssertionError, match=next(iter(change))):
            assert_released_keys("run", document | change, measured)
