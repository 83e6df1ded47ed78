"""A small Ray program that uses TransferQueue and knows nothing of tqperf. It joins the cluster in RAY_ADDRESS."""

import asyncio

import ray
import torch
import transfer_queue as tq
from omegaconf import OmegaConf
from tensordict import TensorDict

KEYS = [str(n) for n in range(8)]


@ray.remote
class Reader:
    async def read(self):
        await asyncio.to_thread(tq.init)
        batches = await asyncio.gather(*(tq.async_kv_batch_get(KEYS, "train") for _ in range(3)))
        return sum(float(sample.sum()) for batch in batches for sample in batch["x"])


if __name__ == "__main__":
    ray.init(log_to_driver=False)
    tq.init(
        OmegaConf.create(
            {"backend": {"storage_backend": "SimpleStorage", "SimpleStorage": {"num_data_storage_units": 1}}}
        )
    )
    try:
        tq.kv_batch_put(KEYS, "train", TensorDict({"x": torch.ones(8, 1024)}, batch_size=8))
        tq.kv_list("train")
        print("sum", ray.get(Reader.remote().read.remote(), timeout=120))
        tq.kv_clear(KEYS, "train")
    finally:
        tq.close()
