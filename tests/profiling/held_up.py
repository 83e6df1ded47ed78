"""A program whose `kv_list` comes while the controller waits for the data that another call has asked for."""

import time
from concurrent.futures import ThreadPoolExecutor

import ray
import torch
import transfer_queue as tq
from omegaconf import OmegaConf
from tensordict import TensorDict

PATIENCE = {"TQ_CONTROLLER_GET_METADATA_TIMEOUT": "3", "TQ_CONTROLLER_GET_METADATA_CHECK_INTERVAL": "1"}

if __name__ == "__main__":
    ray.init(log_to_driver=False, runtime_env={"env_vars": PATIENCE})
    tq.init(OmegaConf.create({"backend": {"SimpleStorage": {"num_data_storage_units": 1}}}))
    try:
        tq.kv_batch_put(["a"], "train", TensorDict({"x": torch.ones(1, 8)}, batch_size=1))
        with ThreadPoolExecutor() as pool:
            pool.submit(tq.get_client().get_meta, ["x"], 64, "train", task_name="learn")
            time.sleep(0.5)
            tq.kv_list("train")
    finally:
        tq.close()
