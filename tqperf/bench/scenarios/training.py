"""The shipped scripts: verl's training step, and the streaming path of TransferQueue's other users."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from tqperf.bench.payloads.layout import Field, trajectory_fields
from tqperf.bench.scenarios.script import KEYLESS, TRAINER, Phase, Script, ScriptCall
from tqperf.suites.schema import TrainingStep

_PARTITION = "train"
# What the trainer reads, and the field that it computes from that.
_PASSES = (
    (("input_ids", "attention_mask", "position_ids", "multi_modal_inputs"), "old_log_probs"),
    (("input_ids", "attention_mask", "position_ids"), "values"),
    (("response_mask", "rm_scores", "values", "data_source"), "advantages"),
)
_FOR_UPDATE = ("input_ids", "response_mask", "old_log_probs", "advantages")
_COMPUTED = ("old_log_probs", "values", "advantages", "entropy")


def rl_step(step: TrainingStep, seed: int) -> Script:
    """The prompts' keys are cleared after the step, since a key-value backend cannot clear a key without fields."""
    fields = {each.name: each for each in trajectory_fields(step, _COMPUTED, seed)}
    prompts = [f"prompt_{number}" for number in range(step.prompts)]
    keys = [f"{prompt}_{number}" for prompt in prompts for number in range(step.trajectories)]

    def rollout(worker: int) -> list[ScriptCall]:
        part: list[ScriptCall] = []
        for number in range(worker, step.prompts, step.workers):
            first, rows = len(part), range(number * step.trajectories, (number + 1) * step.trajectories)
            part.append(_call("async_kv_put", [prompts[number]], tags=[{"status": "running"}]))
            for row in rows:
                written = [_of(each, slice(row, row + 1)) for each in fields.values() if each.name not in _COMPUTED]
                tags = [{"status": "success", "seq_len": int(fields["input_ids"].lengths[row])}]
                part.append(_call("async_kv_batch_put", [keys[row]], written=written, tags=tags, after=[first]))
            ended = range(first + 1, len(part))
            part.append(_call("async_kv_put", [prompts[number]], tags=[{"status": "finished"}], after=ended))
        return part

    polls = [
        ScriptCall(function="kv_list", partition=None, after=range(number)[-1:], delay_s=step.poll_s)
        for number in range(step.polls)
    ]
    training = [ScriptCall(function="kv_list", partition=None)]
    for wanted, computed in _PASSES:
        training += [_call("kv_batch_get", keys, wanted=[name for name in wanted if name in fields])]
        training += [_call("kv_batch_put", keys, written=[fields[computed]])]

    def update(worker: int) -> Sequence[ScriptCall]:
        shard = slice(worker, None, step.workers)
        return _in_a_row(
            _call("client.kv_retrieve_meta", keys[shard]),
            _call("client.get_data", keys[shard], wanted=_FOR_UPDATE),
            _call("client.put", keys[shard], written=[_of(fields["entropy"], shard)]),
            _call("client.kv_retrieve_keys", keys[shard]),
        )

    phases: list[Phase] = [
        {TRAINER: [_call("kv_batch_put", prompts, tags=[{"status": "pending"}] * step.prompts)]},
        {worker: rollout(worker) for worker in range(step.workers)} | {TRAINER: polls},
        {TRAINER: _in_a_row(*training)},
        {worker: update(worker) for worker in range(step.workers)},
        {TRAINER: _in_a_row(_call("kv_batch_get", keys, wanted=["entropy"]), _call("kv_clear", keys))},
    ]
    return Script(phases)


def stream(step: TrainingStep, seed: int) -> Script:
    """Each prompt is one batch. The reader takes the first half while the second is written.

    It never asks for more than has been written, which without `polling_mode` would stall the controller.
    """
    fields, size = trajectory_fields(step, (), seed), step.trajectories
    names = [each.name for each in fields]

    def writing(batches: range) -> dict[int, Sequence[ScriptCall]]:
        def put(batch: int) -> ScriptCall:
            rows = slice(batch * size, (batch + 1) * size)
            samples = [f"{KEYLESS}{row}" for row in range(rows.start, rows.stop)]
            written = [_of(each, rows) for each in fields]
            return _call("client.put", samples, written=written, inserts=True)

        return {worker: _in_a_row(*map(put, batches[worker :: step.workers])) for worker in range(step.workers)}

    def reading(task: str, batches: range, tagged: bool) -> Sequence[ScriptCall]:
        part: list[ScriptCall] = []
        for batch in batches:
            sampling = {"dp_rank": 0, "batch_index": batch, "task_name": task, "partition_id": _PARTITION}
            options, asked = {"batch_size": size, "task_name": task, "sampling_config": sampling}, len(part)
            part.append(_call("client.get_meta", wanted=names, options=options, checks_tags=True))
            part.append(_call("client.get_data", wanted=names, meta_of=asked))
            if tagged:
                tags = [{"score": batch + row / size} for row in range(size)]
                part.append(_call("client.set_custom_meta", tags=tags, meta_of=asked))
        if batches.stop == step.prompts:
            part.append(_call("client.check_consumption_status", options={"task_name": task}, answer=True))
        return _in_a_row(*part)

    early, late = range(step.prompts // 2), range(step.prompts // 2, step.prompts)
    phases: list[Phase] = [
        writing(early),
        writing(late) | {TRAINER: reading("score", early, tagged=True)},
        {TRAINER: reading("score", late, tagged=True)},
        {TRAINER: reading("train", range(step.prompts), tagged=False)},
        {TRAINER: [_call("client.clear_partition")]},
    ]
    return Script(phases)


def _call(function: str, samples: Sequence[str] = (), **more: Any) -> ScriptCall:
    return ScriptCall(function=function, partition=_PARTITION, samples=samples, **more)


def _of(field: Field, rows: slice) -> Field:
    return dataclasses.replace(field, lengths=np.array(field.lengths[rows]))


def _in_a_row(*calls: ScriptCall) -> Sequence[ScriptCall]:
    return [dataclasses.replace(call, after=range(number)[-1:]) for number, call in enumerate(calls)]
