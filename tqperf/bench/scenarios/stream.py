"""The scenario `stream`: the path of TransferQueue's users who ask for samples by task, and not by key.

Workers `put` a batch for each prompt, while a reader takes earlier ones with `get_meta` and `get_data` and tags them.
The sampler comes from the variant's `settings`.

With `step.outruns` the reader asks from the start, and again `step.poll_s` after each call that found too few samples.
Those calls are the cell `client.get_meta.empty`.
"""

from collections.abc import Sequence

from tqperf.bench.payloads.trajectories import Trajectories
from tqperf.bench.scenarios.script import KEYLESS, PARTITION, TRAINER, Phase, Script, ScriptCall, in_a_row, step_call
from tqperf.suites.schema import TrainingStep


def stream(step: TrainingStep, seed: int) -> Script:
    """Each prompt is one batch. Unless the reader `outruns` the workers, it never asks for more than is written."""
    data, size = Trajectories(step, seed), step.trajectories
    names = [each.name for each in data.of_stream(slice(1))]

    def put(batch: int, delay_s: float = 0) -> ScriptCall:
        rows = slice(batch * size, (batch + 1) * size)
        samples = [f"{KEYLESS}{row}" for row in range(rows.start, rows.stop)]
        return step_call("client.put", samples, written=data.of_stream(rows), inserts=True, delay_s=delay_s)

    def writing(batches: range) -> dict[int, Sequence[ScriptCall]]:
        shares = {worker: batches[worker :: step.workers] for worker in range(step.workers)}
        if not step.pace:
            return {worker: in_a_row(*map(put, own)) for worker, own in shares.items()}
        return {
            worker: [put(batch, step.due_s(worker, (place + 1) * size)) for place, batch in enumerate(own)]
            for worker, own in shares.items()
        }

    def reading(task: str, batches: range, tagged: bool, retry_s: float | None = None) -> Sequence[ScriptCall]:
        part: list[ScriptCall] = []
        for batch in batches:
            sampling = {"dp_rank": 0, "batch_index": batch, "task_name": task, "partition_id": PARTITION}
            options, asked = {"batch_size": size, "task_name": task, "sampling_config": sampling}, len(part)
            part.append(step_call("client.get_meta", wanted=names, options=options, checks_tags=True, retry_s=retry_s))
            part.append(step_call("client.get_data", wanted=names, meta_of=asked))
            if tagged:
                tags = [{"score": batch + row / size} for row in range(size)]
                part.append(step_call("client.set_custom_meta", tags=tags, meta_of=asked))
        if batches.stop == step.prompts:
            part.append(step_call("client.check_consumption_status", options={"task_name": task}, answer=True))
        return in_a_row(*part)

    every, half = range(step.prompts), step.prompts // 2
    phases: list[Phase]
    if step.outruns:
        phases = [writing(every) | {TRAINER: reading("score", every, tagged=True, retry_s=step.poll_s)}]
    else:
        phases = [
            writing(every[:half]),
            writing(every[half:]) | {TRAINER: reading("score", every[:half], tagged=True)},
            {TRAINER: reading("score", every[half:], tagged=True)},
        ]
    clearing = step_call("client.clear_partition")
    return Script([*phases, {TRAINER: reading("train", every, tagged=False)}, {TRAINER: [clearing]}])
