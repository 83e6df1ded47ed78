import json
import os
import re
import signal
import subprocess
import sys
import zlib
from collections import Counter
from pathlib import Path

import psutil
import pytest
from support.interface import TESTS
from support.waiting import wait_for

PROFILE = [sys.executable, "-m", "tqperf", "profile"]


@pytest.mark.system
def test_an_unmodified_ray_program_shows_its_stages(ray_address, tqperf, tmp_path):
    folder, job = tmp_path / "profile", Path(__file__).with_name("job.py")
    env = os.environ | {"RAY_ADDRESS": ray_address}
    command = [*PROFILE, "-o", folder, "--", sys.executable, job]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=240)

    assert (done.returncode, done.stdout) == (0, "sum 24576.0\n"), done.stderr
    assert len(list(folder.iterdir())) == 4  # two clients, the controller and the unit
    result = tqperf("analyze", folder, "--preset", "tq", "--format", "json").json
    operation = result["layers"].pop("operation")
    by_op = {op: (each["count"], each["bytes"]) for op, each in operation["sub_metrics"].items()}
    assert by_op == {"put": (1, 32768), "list": (1, 0), "get": (3, 3 * 32768), "clear": (1, 0)}
    assert (result["processes"], result["warnings"]) == (2, [])
    assert result["layers"].keys() >= {
        "retrieve_meta",
        "route",
        "serialize",
        "transfer",
        "deserialize",
        "merge",
        "notify",
    }
    assert sum(layer["time_sum_s"] for layer in result["layers"].values()) == pytest.approx(operation["time_sum_s"])

    (get,) = [each for each in result["calls"] if each["op"] == "get"]
    assert get["inside_s"]["transfer"].keys() >= {"outbound", "server_work", "server_encode", "inbound"}
    assert sum(get["inside_s"]["transfer"].values()) == pytest.approx(get["stages_s"]["transfer"], abs=1e-6)

    lines = [json.loads(line) for file in folder.iterdir() for line in file.read_text().splitlines()]
    gets = [line for line in lines if line.get("op") == "get"]
    assert max(get["start_ns"] for get in gets) < min(get["start_ns"] + get["total_ns"] for get in gets)
    assert [[span[2] for span in get["spans"]].count("transfer") for get in gets] == [1, 1, 1]
    assert tqperf("export", folder, "-o", tmp_path / "out.json", "--format", "json").json["operations"] == 6
    assert "server_encode" in (tmp_path / "out.json").read_text()


@pytest.mark.system
def test_a_list_that_is_held_up_by_another_clients_get_meta_says_so(ray_address, tqperf, tmp_path):
    command = [*PROFILE, "-o", tmp_path / "profile", "--", sys.executable, Path(__file__).with_name("held_up.py")]
    done = subprocess.run(command, env=os.environ | {"RAY_ADDRESS": ray_address}, capture_output=True, timeout=240)
    assert done.returncode == 0, done.stderr
    said = " ".join(tqperf("analyze", tmp_path / "profile").out.split())
    assert re.search(r"kv_list at held_up.py:\d+ spent \d+% of its time behind .* GET_META in the controller", said)


@pytest.mark.system
def test_a_profile_has_the_calls_and_bytes_that_a_training_job_logged(ray_address, tqperf, tmp_path):
    folder, job, log = tmp_path / "profile", TESTS / "support" / "training_job.py", tmp_path / "log.json"
    command = [*PROFILE, "-o", folder, "--", sys.executable, job, log]
    done = subprocess.run(command, env=os.environ | {"RAY_ADDRESS": ray_address}, capture_output=True, timeout=240)
    assert done.returncode == 0, done.stderr
    result = tqperf("analyze", folder, "--format", "json").json

    def totals(calls):
        sums = Counter()
        for each in calls:
            for key in ("count", "bytes", "keys"):
                sums[each["call"], each["op"], key] += each.get(key, 1) or 0
        return sums

    assert totals(result["calls"]) == totals(json.loads(log.read_text()))
    assert (result["warnings"], result["open_calls"]) == ([], [])
    assert {each["actor"] for each in result["callers"]} == {None, "first-rollout", "Rollout"}
    source = job.read_text().splitlines()
    for each in result["calls"]:
        path, _, line = each["site"].rpartition(":")
        assert path == str(job) and f"{each['call']}(" in source[int(line) - 1]
    (written,) = [each for each in result["calls"] if each["call"] == "async_kv_batch_put"]
    assert {"input_ids", "text", "images"} <= set(written["fields"])
    assert written["most_in_flight"] > 32 and written["busy_s"] < result["job_time_s"] < written["time_sum_s"]
    assert result["layers"]["operation"]["time_by_proc_s"] <= result["job_time_s"]
    stages = written["stages_s"]
    assert stages["meta_processing"] < stages["event_loop"]
    assert (result["live"]["most_keys"], result["live"]["keys"], result["live"]["bytes"]) == (32 * 5, 0, 0)
    assert result["uncleared_partitions"] == []
    assert not any("private-" in file.read_text() for file in folder.iterdir())


@pytest.mark.system
def test_a_consumer_that_polls_and_a_partition_that_stays_are_counted_as_the_job_counted(ray_address, tqperf, tmp_path):
    job = Path(__file__).with_name("long_job.py")
    command = [*PROFILE, "-o", tmp_path / "profile", "--", sys.executable, job, "30"]
    done = subprocess.run(command, env=os.environ | {"RAY_ADDRESS": ray_address}, capture_output=True, timeout=240)
    assert done.returncode == 0, done.stderr
    logged = json.loads(done.stdout.splitlines()[-1])
    result = tqperf("analyze", tmp_path / "profile", "--format", "json").json

    assert {each["call"]: each["empty"] for each in result["calls"] if each["empty"]} == {"get_meta": logged["empty"]}
    assert result["starved_s"] == pytest.approx(logged["starved_s"], rel=0.1)
    assert (result["bottlenecks"][0]["kind"], result["warnings"]) == ("starved", [])
    assert (result["live"]["keys"], result["live"]["bytes"]) == (logged["keys"], 30 * 2**20)
    (kept,) = result["uncleared_partitions"]
    assert (kept["partition"], kept["fields"], kept["keys"]) == (zlib.crc32(b"log"), ["metrics"], 120)
    drifts = {(each["metric"], each["process"]): each for each in result["drifts"]}
    assert (drifts["live_keys", None]["verdict"], drifts["live_keys", None]["per_iteration"]) == ("growing", 4)
    assert drifts["memory_bytes", "storage unit"]["per_iteration"] == pytest.approx(2**20, rel=0.5)
    assert drifts["threads", "controller"]["verdict"] == "flat"


_HANGING = """
import ray, transfer_queue as tq
from omegaconf import OmegaConf
ray.init(log_to_driver=False)
tq.init(OmegaConf.create({"backend": {"SimpleStorage": {"num_data_storage_units": 1}}}))
tq.get_client().get_meta(["never written"], 1, "train", task_name="train")
"""


@pytest.mark.system
def test_a_hang_is_visible_while_it_lasts_and_after_a_kill(ray_address, tqperf, tmp_path):
    def open_calls():
        done = tqperf("analyze", tmp_path, "--format", "json")
        return done.json.get("open_calls")

    command = [*PROFILE, "-o", tmp_path, "--", sys.executable, "-c", _HANGING]
    with subprocess.Popen(command, env=os.environ | {"RAY_ADDRESS": ray_address}) as running:
        try:
            (first,) = wait_for(open_calls, "the hang")
            wait_for(lambda: open_calls()[0]["age_s"] > first["age_s"] + 1, "the call to age")
            psutil.Process(running.pid).children()[0].kill()
            assert running.wait(30) == 128 + signal.SIGKILL
        finally:
            running.kill()

    (last,) = open_calls()
    for each in (first, last):
        assert (each["call"], each["site"], each["stage"]) == ("get_meta", "<string>:6", "retrieve_meta")
    assert last["age_s"] > first["age_s"] + 1


_ENDING = """
import atexit, contextlib, os, threading, time, transfer_queue as tq
from transfer_queue import interface

def call():
    with contextlib.suppress(AttributeError):
        tq.kv_list()

interface._maybe_create_tq_client = object  # no Ray, and every call raises
atexit.register(call)
call()
if not os.fork():
    raise SystemExit
os.wait()
inside = threading.Event()
interface._maybe_create_tq_client = lambda: inside.is_set() or (inside.set(), time.sleep(60))
threading.Thread(target=lambda: tq.kv_clear("key", "p"), daemon=True).start()
inside.wait()
"""


@pytest.mark.system
def test_calls_of_exit_handlers_and_forks_are_recorded_and_one_cut_off_by_the_exit_is_open(tqperf, tmp_path):
    subprocess.run([*PROFILE, "-o", tmp_path, "--", sys.executable, "-c", _ENDING], check=True, timeout=120)
    result = tqperf("analyze", tmp_path, "--format", "json").json
    assert sorted(each["count"] for each in result["callers"]) == [1, 2]
    assert [each["call"] for each in result["open_calls"]] == ["kv_clear"]
    lines = [json.loads(line) for file in tmp_path.iterdir() for line in file.read_text().splitlines()]
    assert [line["tid"] == line["pid"] for line in lines if line.get("call") == "kv_list"] == [True] * 3


def test_the_program_keeps_its_status_its_arguments_and_its_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = 'ran'")
    script = "import sys, sitecustomize; print(sitecustomize.MINE, sys.argv[1:], 'torch' in sys.modules); sys.exit(7)"
    command = [*PROFILE, "-o", tmp_path / "p", "--format", "json", "--", sys.executable, "-c", script, "--help", "-o"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)

    assert done.returncode == json.loads(done.stdout)["exit_status"] == 7
    assert "ran ['--help', '-o'] False" in done.stderr
    assert "No TransferQueue call was recorded" in done.stderr


def test_the_program_inherits_descriptors_and_ignored_signals(tmp_path):
    script = """trap '' HUP; "$@" cat <(echo x); "$@" sh -c 'kill -HUP $$; echo alive'"""
    done = subprocess.run(["bash", "-c", script, "bash", *PROFILE, "-o", tmp_path, "--"], capture_output=True)
    assert done.stdout == b"x\nalive\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGQUIT, signal.SIGKILL])
def test_a_signal_reaches_the_program_and_leaves_no_orphan(tmp_path, number):
    def as_from_a_shell():
        os.setsid()
        signal.signal(signal.SIGQUIT, signal.SIG_DFL)

    command = [*PROFILE, "-o", tmp_path, "--", "sh", "-c", "ulimit -c 0; echo; exec sleep 60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=as_from_a_shell) as running:
        running.stdout.readline()
        running.send_signal(number)
        running.communicate(timeout=30)  # the pipe stays open for as long as the program lives
    assert running.returncode == (-number if number == signal.SIGKILL else 128 + number)


def test_a_missing_program_and_a_used_folder_are_refused(tqperf, tmp_path):
    assert "Cannot run" in tqperf("profile", "-o", tmp_path, "--", tmp_path / "absent").err
    (tmp_path / "host-1.tqtrace").touch()
    assert "already holds a profile" in tqperf("profile", "-o", tmp_path, "--", "true").err
