"""Tries values of a variant's keys."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from tqperf.bench.job import Job
from tqperf.bench.strategy import FEWEST_ROUNDS
from tqperf.errors import InputError
from tqperf.experiments.race import Race
from tqperf.experiments.tuning_report import RACE, tuning_files
from tqperf.redaction import redact_override
from tqperf.suites.effects import refuse_overrides, with_fixed
from tqperf.suites.load import load_suite
from tqperf.suites.schema import RL_STEP, STREAM, TrainingJob, Variant
from tqperf.verdicts.assessment import assess

BUDGET_S = 540.0
_MOST_VARIANTS = 32


class TuningJob(Job):
    race: Race  # once the cluster is set up

    def strategy(self) -> Race:
        return self.race

    def _fewest_rounds(self) -> int:
        return 2 * FEWEST_ROUNDS  # the heats and the final

    def _begin(self) -> None:
        left_s = self.budget.left_s if self.suite.budget_s else 0
        self.race = Race([each.name for each in self.plan.variants], left_s, self.suite.tolerance)
        super()._begin()

    def _draw(self) -> dict[str, bytes]:
        self.live.store_cells()
        self.live.writer.write_json(RACE, {"first_final": self.race.first_final})
        return tuning_files(assess(self.live.run()), self.race.first_final)


def tune_job(
    tried: Mapping[str, Sequence[str]],
    suite: str | Path = "rl-step",
    overrides: Sequence[str] = (),
    results: str | None = None,
    ray_address: str | None = None,
) -> TuningJob:
    """`tried` has each key with its values as they are typed. A key that is no variant's is one of its `config`."""
    base, tried = load_suite(suite, overrides), {key: list(dict.fromkeys(values)) for key, values in tried.items()}
    if len(base.variants) > 1:
        first, *_, last = base.variants
        raise InputError(f"Tuning starts from one variant. Keep '{first}', say, with variants.{last}=null.")
    if not 2 <= (count := math.prod(map(len, tried.values()))) <= _MOST_VARIANTS:
        raise InputError(
            f"Give from 2 to {_MOST_VARIANTS} combinations, not {count:,}, as in --try num_data_storage_units=1,2,4."
        )
    (name,), own, variants = base.variants, [each.name for each in dataclasses.fields(Variant)], {}
    paths = [f"variants.{name}.{key if key.partition('.')[0] in own else f'config.{key}'}" for key in tried]
    refuse_overrides(base, paths, "--try sets it")
    refuse_overrides(base, ["rounds"], "--budget says how long tune measures")
    if idle := tried.keys() & {"optional", "reference_of"}:
        raise InputError(f"--try {min(idle)} has no effect on what is measured.")
    for number, values in enumerate(itertools.product(*tried.values()), 1):
        changes = [f"{path}={value}" for path, value in zip(paths, values, strict=True)]
        label = ",".join(change.rpartition(".")[2] + "=" + value for change, value in zip(paths, values, strict=True))
        if any(redact_override(change) != change for change in changes) or not label.isprintable():
            label = f"combination {number}"
        variants[label] = load_suite(suite, [*overrides, *changes]).variants[name]
    plain = with_fixed(base, "tune", reference=None, check=False, ceilings=False, soak_s=None, steady=False)
    budget_s = BUDGET_S if base.budget_s is None else base.budget_s
    has_steps = base.probes and not {RL_STEP, STREAM}.isdisjoint(base.scenario)
    job = base.job or (TrainingJob() if has_steps else None)
    tuned = dataclasses.replace(plain, name=f"tune-{base.name}", variants=variants, budget_s=budget_s, job=job)
    return TuningJob(tuned, results, ray_address, "tune")
