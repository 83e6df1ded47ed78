"""A job shaped like verl's training step, which logs its own calls to TransferQueue and knows nothing of tqperf.

`python training_job.py LOG` joins the cluster in RAY_ADDRESS and writes the calls to LOG as JSON. Their bytes are
worked out from the lengths that the job chose, not by looking at the data.
"""

import asyncio
import json
import random
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import ray
import torch
import transfer_queue as tq
from omegaconf import OmegaConf
from tensordict import NonTensorStack, TensorDict
from transfer_queue import async_kv_put, kv_clear  # Ray pickles these with the actor

PARTITION = "private-partition"
TRAJECTORIES = 4
IMAGE = (3, 64, 64)
TOKEN_FIELDS = ("input_ids", "attention_mask", "position_ids")


def tokens(key):
    return random.Random(key).randint(128, 1024)


def field_bytes(keys, fields):
    per_token = dict.fromkeys(TOKEN_FIELDS, 8) | {"log_probs": 4, "advantages": 4}
    # The text has one letter of two bytes, and an image comes with 100 bytes of its file and a grid of three int64.
    fixed = {"score": 4, "text": 302, "images": 4 * 3 * 64 * 64 + 100 + 24}
    return sum(fixed.get(field) or per_token[field] * tokens(key) for key in keys for field in fields)


def jagged(keys, dtype):
    return torch.nested.as_nested_tensor([torch.ones(tokens(key), dtype=dtype) for key in keys], layout=torch.jagged)


def trajectory(key):
    image = {"pixels": torch.ones(IMAGE), "more": [b"x" * 100, {"grid": torch.ones(3, dtype=torch.int64)}]}
    fields = {name: jagged([key], torch.int64) for name in TOKEN_FIELDS}
    fields |= {"score": torch.ones(1), "text": NonTensorStack("private-é" + "t" * 292), "images": NonTensorStack(image)}
    return TensorDict(fields, batch_size=1)


class Log(list):
    @contextmanager
    def call(self, name, op, keys, fields=()):
        size, start = field_bytes(keys, fields), time.time()
        yield
        self.append({"call": name, "op": op, "keys": len(keys), "bytes": size, "start": start, "end": time.time()})


class Rollout:
    def connect(self):
        tq.init()

    async def generate(self, prompts):
        log = Log()
        await asyncio.gather(*(self.answer(prompt, log) for prompt in prompts))
        return list(log)

    async def answer(self, prompt, log):
        with log.call("async_kv_put", "tag", [prompt]):
            await async_kv_put(prompt, PARTITION, tag={"status": "running"})
        await asyncio.gather(*(self.write(f"{prompt}/{n}", log) for n in range(TRAJECTORIES)))
        with log.call("async_kv_put", "tag", [prompt]):
            await async_kv_put(prompt, PARTITION, tag={"status": "finished"})

    async def write(self, key, log):
        data = trajectory(key)
        with log.call("async_kv_batch_put", "put", [key], list(data.keys())):
            await tq.async_kv_batch_put([key], PARTITION, data, tags=[{"status": "done", "length": tokens(key)}])


def start(workers=2, units=2, worker_class=Rollout):
    """Bring up TransferQueue, and return the rollout workers. Only the first has a name."""
    backend = {"storage_backend": "SimpleStorage", "SimpleStorage": {"num_data_storage_units": units}}
    tq.init(OmegaConf.create({"backend": backend}))
    remote = ray.remote(num_cpus=0)(worker_class)
    actors = [remote.options(name=None if n else "first-rollout").remote() for n in range(workers)]
    ray.get([actor.connect.remote() for actor in actors], timeout=120)
    return actors


def step(workers, prompts=32, poll_s=0.25):
    """One training step, and the calls that it made."""
    log, names = Log(), [f"private-key-{n}" for n in range(prompts)]
    keys = [f"{name}/{n}" for name in names for n in range(TRAJECTORIES)]
    with log.call("kv_batch_put", "tag", names):
        tq.kv_batch_put(names, PARTITION, tags=[{"status": "pending"}] * prompts)

    running = [worker.generate.remote(names[n :: len(workers)]) for n, worker in enumerate(workers)]
    finished = False
    while not finished:
        finished = not ray.wait(running, num_returns=len(running), timeout=poll_s)[1]
        with log.call("kv_list", "list", []):
            listed = tq.kv_list()
        log[-1]["keys"] = len(listed[PARTITION])

    for wanted, added in ((["input_ids", "images"], "log_probs"), (["log_probs", "score", "text"], "advantages")):
        with log.call("kv_batch_get", "get", keys, wanted):
            tq.kv_batch_get(keys, PARTITION, select_fields=wanted)
        data = TensorDict({added: jagged(keys, torch.float32)}, batch_size=len(keys))
        with log.call("kv_batch_put", "put", keys, [added]):
            tq.kv_batch_put(keys, PARTITION, fields=data)

    for shard in (keys[::2], keys[1::2]):
        dispatch(shard, log)
    with log.call("kv_clear", "clear", names + keys):
        kv_clear(names + keys, PARTITION)
    return log + [call for calls in ray.get(running) for call in calls]


def dispatch(keys, log):
    client, wanted = tq.get_client(), ["input_ids", "advantages"]
    with log.call("kv_retrieve_meta", "meta", keys):
        meta = client.kv_retrieve_meta(keys, PARTITION)
    selected = meta.select_fields(wanted)
    with log.call("get_data", "get", keys, wanted):
        client.get_data(selected)
    scores = TensorDict({"score": torch.zeros(len(keys))}, batch_size=len(keys))
    with log.call("put", "put", keys, ["score"]):
        client.put(scores, meta)
    with log.call("kv_retrieve_keys", "meta", keys):
        client.kv_retrieve_keys(meta.global_indexes, PARTITION)


def stream(samples=8):
    """The calls of TransferQueue's other users, which verl does not make."""
    log, client, keys = Log(), tq.get_client(), [str(n) for n in range(samples)]
    with log.call("put", "put", keys, ["score"]):
        client.put(TensorDict({"score": torch.ones(samples)}, batch_size=samples), partition_id="stream")
    with log.call("get_meta", "meta", keys):
        meta = client.get_meta(["score"], samples, "stream", task_name="train")
    with log.call("set_custom_meta", "tag", keys):
        client.set_custom_meta(meta)
    with log.call("check_consumption_status", "status", []):
        client.check_consumption_status("train", "stream")
    with log.call("clear_partition", "clear", []):
        client.clear_partition("stream")
    return log


if __name__ == "__main__":
    ray.init(log_to_driver=False)
    try:
        Path(sys.argv[1]).write_text(json.dumps(step(start()) + stream()))
    finally:
        tq.close()
