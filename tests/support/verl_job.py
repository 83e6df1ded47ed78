"""Makes the calls of one step of verl's synchronous PPO trainer, with no model, and knows nothing of tqperf.

`python verl_job.py PROMPTS TRAJECTORIES RANKS` joins the cluster in RAY_ADDRESS. As in verl, a read of a shard names
no field, and so gets whichever TransferQueue has by then.
"""

import asyncio
import sys
import uuid

import ray
import torch
import transfer_queue as tq
from tensordict import NonTensorStack, TensorDict

TRAIN = "train"
PROMPT, RESPONSE = 20, 50


def dataset_row(index):
    chat = [{"role": "user", "content": "What is six times seven?"}]
    row = {"data_source": "openai/gsm8k", "prompt": chat, "ability": "math"}
    row["reward_model"] = {"style": "rule", "ground_truth": "42"}
    row["extra_info"] = {"split": "train", "index": index, "answer": "It is 42.", "question": chat[0]["content"]}
    row |= {"raw_prompt": chat, "dummy_tensor": torch.zeros(1, dtype=torch.uint8), "index": index}
    return row | {"tools_kwargs": {}, "interaction_kwargs": {}, "uid": str(uuid.uuid4()), "global_steps": 1}


async def agent_loop(row, session_id):
    length = RESPONSE + session_id
    prompt, response = torch.arange(PROMPT), torch.arange(length)
    output = {"prompts": prompt, "responses": response, "response_mask": torch.ones_like(response), "num_turns": 2}
    output |= {"rollout_log_probs": -torch.rand(length), "rm_scores": torch.zeros(length), "mm_processor_kwargs": {}}
    output |= {"metrics": {"generate_sequences": 1.5}, "extra_fields": {"turn_scores": [], "tool_rewards": []}}
    output |= row | {"session_id": session_id, "loss_mask": output["response_mask"], "multi_modal_inputs": {}}
    output |= {"input_ids": torch.cat([prompt, response]), "position_ids": torch.arange(PROMPT + length)}
    columns = {name: each[None] if torch.is_tensor(each) else NonTensorStack(each) for name, each in output.items()}
    tag = {"status": "success", "prompt_len": PROMPT, "response_len": length, "seq_len": PROMPT + length}
    tag |= {"global_steps": 1, "min_global_steps": 0, "max_global_steps": 0}
    await tq.async_kv_batch_put([f"{row['uid']}_{session_id}_0"], TRAIN, TensorDict(columns, [1]), tags=[tag])


async def roll_out(rows, trajectories):
    async def prompt(row):
        await tq.async_kv_put(row["uid"], TRAIN, tag={"status": "running"})
        await asyncio.gather(*(agent_loop(row, number) for number in range(trajectories)))
        await tq.async_kv_put(row["uid"], TRAIN, tag={"status": "finished"})

    await asyncio.gather(*map(prompt, rows))


def floats_like(column, *names):
    return TensorDict({name: column.to(torch.float32) for name in names}, [column.size(0)])


async def on_ranks(keys, ranks, outputs=(), collects=False):
    client = tq.get_client()
    meta = await client.async_kv_retrieve_meta(keys, TRAIN, create=False)
    for shard in meta.chunk(ranks):
        data = await client.async_get_data(shard)
        if outputs:
            await client.async_put(floats_like(data["input_ids"], *outputs), shard)
    if collects:
        await client.async_kv_retrieve_keys(meta.global_indexes, TRAIN)


def step(prompts, trajectories, ranks):
    rows = list(map(dataset_row, range(prompts)))
    uids = [row["uid"] for row in rows]
    tq.kv_batch_put(uids, TRAIN, tags=[{"is_prompt": True, "status": "pending", "global_steps": 1} for _ in rows])
    asyncio.run(roll_out(rows, trajectories))
    keys = [key for key, tag in tq.kv_list()[TRAIN].items() if not tag.get("is_prompt")]
    tq.kv_clear(uids, TRAIN)

    def in_the_trainer(read, *written):
        data = tq.kv_batch_get(keys, TRAIN, select_fields=read.split())
        if written:
            tq.kv_batch_put(keys, TRAIN, floats_like(data["response_mask"], *written))

    asyncio.run(on_ranks(keys, ranks, ("log_probs", "entropy"), collects=True))
    in_the_trainer("entropy log_probs response_mask responses rollout_log_probs", "old_log_probs", "entropy")
    asyncio.run(on_ranks(keys, ranks, ("values",)))
    in_the_trainer("values response_mask", "values")
    in_the_trainer("uid response_mask rm_scores rollout_log_probs old_log_probs values", "advantages", "returns")
    for _ in ("critic", "actor"):
        asyncio.run(on_ranks(keys, ranks))
    in_the_trainer("prompts responses response_mask values advantages returns rm_scores num_turns")
    tq.kv_clear(keys, TRAIN)


if __name__ == "__main__":
    ray.init(log_to_driver=False)
    tq.init()
    try:
        step(*map(int, sys.argv[1:]))
    finally:
        tq.close()
