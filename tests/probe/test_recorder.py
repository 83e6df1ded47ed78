import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tqperf.probe.operation import Operation, attribute
from tqperf.probe.points import Probe
from tqperf.probe.recorder import OpenOperation, OpenSpan, Recorder, carrying_submit, current


def as_operation(function, finished):
    """Each call of the coroutine function is an operation of its own."""

    async def put(*arguments):
        finished.append(operation := OpenOperation("put", []))
        root = OpenSpan(Probe(":put", "unattributed"), "unattributed", None, operation)
        try:
            return await function(*arguments)
        finally:
            root.close()

    return put


def names(operation):
    return [(span.name, span.parent_id) for span in operation.fields()["spans"]]


def test_concurrent_operations_keep_their_own_spans_across_tasks_and_pools(monkeypatch):
    monkeypatch.setattr(ThreadPoolExecutor, "submit", carrying_submit(ThreadPoolExecutor.submit))
    finished = []
    recorder = Recorder()
    move = recorder.wrap(lambda: None, Probe(":move", "transfer", batch=True))

    async def work(batches):
        for _ in range(batches):
            await asyncio.get_running_loop().run_in_executor(None, move)

    put = as_operation(work, finished)

    async def both():
        await asyncio.gather(put(2), put(5))

    asyncio.run(both())
    assert sorted(map(names, finished), key=len) == [[("put", None)] + [("move", 0)] * count for count in (2, 5)]


def test_calls_outside_an_operation_pass_through():
    assert Recorder().wrap(lambda x: (x + 1, current.get()), Probe(":add", "merge"))(1) == (2, None)


def test_failed_batches_count_as_retries():
    recorder = Recorder()
    send = recorder.wrap(lambda codes: codes, Probe(":send", "transfer", batch=True, failed=any))
    drop = recorder.wrap(lambda: 1 / 0, Probe(":drop", "transfer", batch=True))
    recorder.start("put")
    send([0, -800])
    with pytest.raises(ZeroDivisionError):
        drop()
    send([0])
    recorder.stop()
    operation = Operation(**recorder.drain())
    assert (operation.kind, operation.batches, operation.retries) == ("put", 1, 2)


def test_a_blocked_operation_names_its_innermost_open_stage():
    recorder, entered, release = Recorder(), threading.Event(), threading.Event()
    inner = recorder.wrap(lambda: (entered.set(), release.wait(10)), Probe(":send", "transfer"))
    outer = recorder.wrap(inner, Probe(":put_data", "meta_processing"))

    def put():
        recorder.start("put")
        outer()
        recorder.stop()

    thread = threading.Thread(target=put)
    thread.start()
    entered.wait(10)
    stages = recorder.open.open_stages()
    release.set()
    thread.join()
    assert stages == ["transfer (send)"]


def gathering_put(recorder, finished, send, work=lambda: None):
    async def put_data():
        work()
        return await asyncio.gather(send(), send())

    inner = recorder.wrap(put_data, Probe(":put_data", "meta_processing", hands_over=True))
    return as_operation(inner, finished)


async def reply():
    await asyncio.sleep(0)
    return 1


def test_waiting_behind_other_calls_on_the_event_loop_is_not_counted_as_work():
    finished, worked = [], []
    recorder = Recorder()

    def work():
        began = time.perf_counter()
        time.sleep(0.005)
        worked.append(time.perf_counter() - began)

    put = gathering_put(recorder, finished, recorder.wrap(reply, Probe(":send", "transfer")), work)

    async def many():
        return await asyncio.gather(*(put() for _ in range(32)))

    assert asyncio.run(many()) == [[1, 1]] * 32
    operations = [Operation(**each.fields()) for each in finished]
    stages = [attribute(each.spans).stages_s for each in operations]
    assert [sum(each.values()) for each in stages] == pytest.approx([each.total_s for each in operations])
    # Each call waits for the work of those after it, which is 15.5 times its own on average.
    assert sum(worked) <= sum(each["meta_processing"] for each in stages) < 3 * sum(worked)
    assert sum(each["event_loop"] for each in stages) >= 15.5 * 32 * 0.005


def test_waiting_for_work_that_no_probe_sees_is_not_blamed_on_the_event_loop():
    finished = []
    recorder = Recorder()
    asyncio.run(gathering_put(recorder, finished, lambda: asyncio.sleep(0.02))())
    recorder.start("put")
    recorder.wrap(lambda: time.sleep(0.02), Probe(":blocking", "event_loop"))()
    recorder.stop()
    for fields in (finished[0].fields(), recorder.drain()):
        stages = attribute(fields["spans"]).stages_s
        assert "event_loop" not in stages and stages["unattributed"] >= 0.02


def test_a_coroutine_whose_pauses_are_noted_still_raises_and_can_be_cancelled():
    finished = []
    recorder = Recorder()

    async def broken():
        raise KeyError

    with pytest.raises(KeyError):
        asyncio.run(gathering_put(recorder, finished, broken)())
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(gathering_put(recorder, finished, lambda: asyncio.sleep(60))(), 0.01))
    assert [(each.calls[1].point.name, each.calls[1].raised) for each in finished] == [("put_data", True)] * 2
