"""The scenario `rl-step`: one step of verl's synchronous PPO trainer with a critic, as of its commit 1dda039b9.

The trainer queues the prompts with their tags. Workers write each trajectory, many at once, while the trainer polls and
then clears the prompts. For log-probabilities and for values, each worker reads its shard with all fields and writes
its output, which the trainer reads and writes again. The trainer adds the advantages, the workers read their shards for
the two updates, and the trainer reads its metrics and clears.

A trajectory has 26 fields and 7 tags. Nine fields are tensors, and the rest strings, numbers, lists and nested dicts. A
key-value backend cannot clear a key without fields, so there the prompts get one first, untimed.
"""

from collections.abc import Sequence

from tqperf.bench.payloads.trajectories import Trajectories
from tqperf.bench.scenarios.script import TRAINER, Phase, Script, ScriptCall, in_a_row, step_call
from tqperf.suites.schema import TrainingStep

_FOR_LOG_PROBS = ("entropy", "log_probs", "response_mask", "responses", "rollout_log_probs")
_FOR_ADVANTAGES = ("uid", "response_mask", "rm_scores", "rollout_log_probs", "old_log_probs", "values")
_FOR_METRICS = ("prompts", "responses", "response_mask", "values", "advantages", "returns", "rm_scores", "num_turns")


def rl_step(step: TrainingStep, seed: int) -> Script:
    data, prompts = Trajectories(step, seed), [f"prompt_{number}" for number in range(step.prompts)]
    keys = [f"{prompt}_{number}" for prompt in prompts for number in range(step.trajectories)]
    stored = list(data.rollout_names)

    def read(names: Sequence[str]) -> ScriptCall:
        return step_call("kv_batch_get", keys, wanted=names)

    def write(*names: str) -> ScriptCall:
        stored.extend(name for name in names if name not in stored)
        return step_call("kv_batch_put", keys, written=[data.of_responses(name) for name in names])

    def shards(*outputs: str) -> Phase:
        """Each worker reads every field of its shard. A model's output has a value for each token of the prompt too."""
        wanted, phase = list(stored), {}
        stored.extend(outputs)
        for worker in range(step.workers):
            rows = slice(worker, None, step.workers)
            written = [data.of_tokens(name, rows) for name in outputs]
            put = [step_call("client.async_put", keys[rows], written=written)] if outputs else []
            phase[worker] = in_a_row(step_call("client.async_get_data", keys[rows], wanted=wanted), *put)
        return phase

    def trainer(*calls: ScriptCall) -> Phase:
        return {TRAINER: in_a_row(*calls)}

    queued = [{"is_prompt": True, "status": "pending", "global_steps": 1}] * step.prompts
    listing, dispatch = ScriptCall(function="kv_list", partition=None), step_call("client.async_kv_retrieve_meta", keys)
    collect = step_call("client.async_kv_retrieve_keys", keys)
    phases = [
        trainer(step_call("kv_batch_put", prompts, tags=queued)),
        {worker: _rollout(step, worker, data) for worker in range(step.workers)} | {TRAINER: _polls(step)},
        trainer(listing, step_call("kv_clear", prompts, of_tags_alone=True), dispatch),
        shards("log_probs", "entropy"),
        trainer(collect, read(_FOR_LOG_PROBS), write("old_log_probs", "entropy"), dispatch),
        shards("values"),
        trainer(
            read(("values", "response_mask")),
            write("values"),
            read(_FOR_ADVANTAGES),
            write("advantages", "returns"),
            dispatch,
        ),
        shards(),  # the critic's update
        trainer(dispatch),
        shards(),  # the actor's
        trainer(read(_FOR_METRICS), step_call("kv_clear", keys)),
    ]
    return Script(phases)


def _rollout(step: TrainingStep, worker: int, data: Trajectories) -> list[ScriptCall]:
    """A worker's prompts are under way together. Its trajectories end at the step's pace, if there is one."""
    part: list[ScriptCall] = []
    for place, number in enumerate(range(worker, step.prompts, step.workers)):
        first, prompt, done = len(part), f"prompt_{number}", place * step.trajectories
        began_s = step.due_s(worker, done)
        part.append(step_call("async_kv_put", [prompt], tags=[{"status": "running"}], delay_s=began_s))
        for each in range(step.trajectories):
            row = number * step.trajectories + each
            timing = {"after": [first], "delay_s": step.due_s(worker, done + each + 1) - began_s}
            contents = {"written": data.of_rollout(row), "tags": [data.tag(row)]}
            part.append(step_call("async_kv_batch_put", [f"{prompt}_{each}"], **contents, **timing))
        ended = range(first + 1, len(part))
        part.append(step_call("async_kv_put", [prompt], tags=[{"status": "finished"}], after=ended))
    return part


def _polls(step: TrainingStep) -> Sequence[ScriptCall]:
    """They all fall into a paced rollout, however short it is."""
    rollout_s = step.due_s(0, step.prompts // step.workers * step.trajectories)
    pause_s = min(step.poll_s, rollout_s / (step.polls + 1)) if step.pace else step.poll_s
    return in_a_row(*[ScriptCall(function="kv_list", partition=None, delay_s=pause_s)] * step.polls)
