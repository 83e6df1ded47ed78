"""A consumer that polls and sleeps while its producer is slow, and a log that nobody clears.

It prints what it did, by its own count and clock.
"""

import json
import sys
import time

import ray
import torch
import transfer_queue as tq
from omegaconf import OmegaConf
from tensordict import TensorDict

SAMPLES, LOGGED = 8, 4


def batch(name, samples, length):
    return TensorDict({name: torch.ones(samples, length)}, batch_size=samples)


@ray.remote(num_cpus=0)
class Producer:
    def connect(self):
        tq.init()

    def produce(self, step):
        time.sleep(0.25)
        tq.kv_batch_put([f"{step}/{n}" for n in range(LOGGED)], "log", batch("metrics", LOGGED, 2**16))
        tq.get_client().put(batch("tokens", SAMPLES, 256), partition_id="train")


def consume(producer, steps):
    client, empty, starved_s = tq.get_client(), 0, 0
    for step in range(steps):
        produced, began = producer.produce.remote(step), time.time()
        asked = began
        while not (meta := client.get_meta(["tokens"], SAMPLES, "train", task_name="learn")).size:
            empty += 1
            time.sleep(0.05)
            asked = time.time()
        starved_s += asked - began
        client.get_data(meta)
        client.put(batch("scores", SAMPLES, 1), meta)
        tq.kv_put(f"note {step}", "notes", tag={"step": step})
        ray.get(produced)
        client.clear_samples(meta)
        tq.kv_clear(f"note {step}", "notes")
    return {"empty": empty, "starved_s": starved_s, "keys": sum(map(len, tq.kv_list().values()))}


if __name__ == "__main__":
    ray.init(log_to_driver=False)
    backend = {"SimpleStorage": {"num_data_storage_units": 1}}
    tq.init(OmegaConf.create({"controller": {"polling_mode": True}, "backend": backend}))
    try:
        producer = Producer.remote()
        ray.get(producer.connect.remote())
        print(json.dumps(consume(producer, int(sys.argv[1]))))
    finally:
        tq.close()
