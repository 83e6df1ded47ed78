"""Real TransferQueue functions without a cluster: each call is recorded and then raises."""

import asyncio
import inspect
import json
import os
import pickle
import subprocess
import sys
import threading

import psutil
import pytest
from support.waiting import wait_for

import tqperf
from tqperf.profiling.session import BOOT, spreading_init
from tqperf.traces import analyze


@pytest.fixture
def failing_call(monkeypatch):
    import transfer_queue

    def no_client(*_):
        raise ConnectionError

    # Left to itself, TransferQueue would start a Ray in order to look for its controller.
    monkeypatch.setattr("transfer_queue.interface._maybe_create_tq_client", no_client)

    def call():
        with pytest.raises(ConnectionError):
            transfer_queue.kv_list()

    return call


def test_a_block_records_its_calls_and_leaves_nothing_behind(tmp_path, failing_call):
    import ray
    import transfer_queue

    before = dict(os.environ), transfer_queue.kv_list, ray.init, list(sys.meta_path)
    with tqperf.profile(tmp_path / "p") as folder:
        failing_call()
        (file,) = folder.iterdir()
        assert json.loads(file.read_text().splitlines()[1])["op"] == "list"
    failing_call()

    assert (dict(os.environ), transfer_queue.kv_list, ray.init, sys.meta_path) == before
    analysis = analyze(folder)
    assert (analysis.preset, analysis.layers["operation"].count) == ("tq", 1)
    assert "1 of its operations raised an error" in analysis.warnings[0]


def test_a_call_under_gather_keeps_its_site_and_its_function_stays_a_coroutine_function(tmp_path, failing_call):
    import transfer_queue as tq

    async def both():
        calls = tq.async_kv_put("key", "p", tag={"a": 1}), tq.async_kv_put("key", "p", {"x": 1})
        await asyncio.gather(*calls, return_exceptions=True)

    with tqperf.profile(tmp_path):
        assert inspect.iscoroutinefunction(tq.async_kv_put)
        assert pickle.loads(pickle.dumps(tq.async_kv_put)) is tq.async_kv_put
        asyncio.run(both())

    site = f"{__file__}:{both.__code__.co_firstlineno + 1}"
    found = {(each.call, each.op, each.site, each.count) for each in analyze(tmp_path).calls}
    assert found == {("async_kv_put", "tag", site, 1), ("async_kv_put", "put", site, 1)}


def test_a_site_whose_path_is_not_utf8_is_recorded(tmp_path, failing_call):
    program = compile("import transfer_queue as tq; tq.kv_list()", os.fsdecode(b"caf\xe9.py"), "exec")
    with tqperf.profile(tmp_path), pytest.raises(ConnectionError):
        exec(program, {})
    assert [each.site for each in analyze(tmp_path).calls] == ["caf?.py:1"]


def test_every_public_call_of_transferqueue_is_recorded_once_under_its_own_name(tmp_path, failing_call):
    import transfer_queue as tq

    client = object.__new__(tq.TransferQueueClient)
    public = [(client, name) for name in dir(client) if not name.startswith("_")]
    public += [(tq, name) for name in tq.__all__ if inspect.isfunction(getattr(tq, name))]
    set_up = {"init", "close", "get_client", "get_metrics_endpoint", "initialize_storage_manager"}
    calls = [(owner, name) for owner, name in public if name not in set_up]
    with tqperf.profile(tmp_path):
        for owner, name in calls:
            with pytest.raises((TypeError, AttributeError)):
                asyncio.run(getattr(owner, name)(unknown=1))
    recorded = [each.call for each in analyze(tmp_path).calls for _ in range(each.count)]
    assert sorted(recorded) == sorted(name for _, name in calls)


def test_a_call_is_open_until_it_ends_and_then_counts_once(tmp_path, failing_call, monkeypatch):
    release = threading.Event()

    def late_failure():
        release.wait()
        raise ConnectionError

    monkeypatch.setattr("transfer_queue.interface._maybe_create_tq_client", late_failure)
    with tqperf.profile(tmp_path):
        thread = threading.Thread(target=failing_call, daemon=True)
        thread.start()
        wait_for(lambda: any('"open"' in file.read_text() for file in tmp_path.iterdir()), "the open call", 30)
        during = analyze(tmp_path)
        release.set()
        thread.join()
    after = analyze(tmp_path)

    assert ([each.call for each in during.open_calls], during.calls) == (["kv_list"], [])
    assert (after.open_calls, [each.count for each in after.calls]) == ([], [1])


@pytest.mark.parametrize("reused", [True, False])
def test_a_program_that_takes_the_descriptor_keeps_its_file_and_its_profile(tmp_path, failing_call, reused):
    with tqperf.profile(tmp_path / "p") as folder, (tmp_path / "own").open("wb") as own:
        failing_call()
        (number,) = [each.fd for each in psutil.Process().open_files() if each.path.endswith(".tqtrace")]
        if reused:
            os.dup2(own.fileno(), number)
        else:
            os.close(number)
        failing_call()
    if reused:
        os.write(number, b"mine")
        os.close(number)

    assert (tmp_path / "own").read_bytes() == b"mine" * reused
    assert analyze(folder).layers["operation"].count == 2


def test_a_file_that_cannot_be_written_does_not_reach_the_job(tmp_path, failing_call, capsys):
    with tqperf.profile(tmp_path / "p") as folder:
        folder.rmdir()
        folder.touch()
        failing_call()
        failing_call()
    assert capsys.readouterr().err.count("recording stopped, and the job goes on") == 1


def test_probes_that_cannot_be_placed_do_not_reach_the_job(tmp_path, failing_call, monkeypatch, capsys):
    monkeypatch.setattr("tqperf.profiling.recording.Probes", lambda recorder, served: 1 / 0)
    with tqperf.profile(tmp_path):
        failing_call()
    assert "cannot be probed" in capsys.readouterr().err


def test_rays_workers_keep_the_programs_own_environment(tmp_path):
    init = spreading_init(lambda **arguments: arguments["runtime_env"], tmp_path)
    assert init(runtime_env={"pip": ["x"], "env_vars": {"A": "b", "PYTHONPATH": "/mine"}}) == {
        "pip": ["x"],
        "env_vars": {"A": "b", "PYTHONPATH": f"{BOOT}:/mine", "TQPERF_PROFILE": str(tmp_path)},
    }


def test_importing_tqperf_loads_nothing_else():
    script = "import sys, tqperf; print([name for name in sys.modules if name.startswith('tqperf')])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "['tqperf']\n"
