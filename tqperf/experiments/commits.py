"""Bisects a git repository of TransferQueue by measuring its commits."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

from tqperf.bench.job import Job
from tqperf.bench.progress import follower
from tqperf.bench.scenarios.choose import operations_of
from tqperf.bench.strategy import FEWEST_ROUNDS, Trial
from tqperf.cluster.git import Repository
from tqperf.errors import InputError, suggest
from tqperf.experiments.search import Bisection, Search, side
from tqperf.experiments.suspects import Suspects, find_suspects
from tqperf.results.run import Run
from tqperf.suites.effects import with_fixed
from tqperf.suites.references import versioned_variants
from tqperf.suites.schema import Suite
from tqperf.verdicts.assessment import with_culprits
from tqperf.verdicts.compare import Comparison
from tqperf.verdicts.comparing.work import Work


@dataclass(frozen=True)
class Bisected:
    bisection: Bisection
    good: str
    bad: str
    subjects: dict[str, str]  # by commit
    run_ids: list[str]
    warnings: list[str]


def bisect(
    url: str,
    good: str,
    bad: str,
    suite: Suite,
    results: str | None = None,
    ray_address: str | None = None,
    most_rounds: int = 8,
    op: str | None = None,
) -> Bisected:
    """Each comparison is stored as a run of kind `bisect`, which the history leaves out."""
    if most_rounds < FEWEST_ROUNDS:
        raise InputError(f"--max-rounds must be {FEWEST_ROUNDS} or more.")
    variants, suite = versioned_variants(suite), with_fixed(suite, "bisect", steady=False)
    if op is not None and op not in (known := operations_of(suite)):
        raise InputError(f"The suite has no operation '{op:.100}'. {suggest(op, known)}")
    repository = Repository(url.removeprefix("git+"))
    good, bad = repository.resolve(good), repository.resolve(bad)
    commits = repository.commits_between(good, bad)
    runs: list[Run] = []

    def at(chosen: Sequence[str], names: Sequence[str]) -> Suite:
        """The last commit is the subject, and the others are its references."""
        sides = {
            side(name, commit): dataclasses.replace(
                variants[name],
                transferqueue=f"git+{repository.url}@{commit}",
                reference_of=None if commit == chosen[-1] else side(name, chosen[-1]),
            )
            for name in names
            for commit in chosen
        }
        plain = dataclasses.replace(
            suite, rounds=1, budget_s=None, soak_s=None, reference=None, ceilings=False, check=False
        )
        return dataclasses.replace(plain, name=f"bisect-{chosen[-1]:.10}", variants=sides)

    def measure(trial: Trial) -> None:
        """A comparison's run is stored when the next begins, so that the last one can still be sampled."""
        if not trial.round:
            store()
            commit = search.measuring[-1]
            follower().say(f"Measuring {commit:.10} {repository.subject(commit)}")
            try:
                job.set_up(at(search.measuring, search.variants))
            except InputError as error:  # the ends have passed preflight, so it is this commit
                trial.errors[side(search.variants[0], commit)] = str(error)
                return
            for round in job.rounds_to_count(search.only) if len(search.measuring) == 2 else ():
                round.count()
        for round in job.rounds_of(trial):
            round.measure()
        if trial.errors:
            store()

    def store() -> None:
        if job.has_begun and not job.result:
            runs.append(job.report())

    def work_of(change: Comparison) -> Work | None:
        """Of the two commits that were measured last."""
        return job.agenda.counted.get((side(change.a.variant, search.measuring[0]), *change.a.key[1:]))

    def suspects(change: Comparison) -> Suspects | None:
        work = work_of(change)
        return find_suspects(repository, [good, *commits], work) if work else None

    def explained(change: Comparison) -> Comparison:
        sides = [side(change.a.variant, commit) for commit in search.measuring]
        only = {(name, change.scale, change.payload) for name in sides}
        for round in job.rounds_of(
            Trial(sides, only, math.inf, purpose="sampling", slower=[change.a.key[1:]], round=most_rounds)
        ):
            round.sample()
        a, b = (dataclasses.replace(cell, variant=name) for cell, name in zip((change.a, change.b), sides, strict=True))
        found = with_culprits(job.live.run(), dataclasses.replace(change, a=a, b=b, work=work_of(change)))
        return dataclasses.replace(found, a=change.a, b=change.b)

    with Job(at([good, bad], list(variants)), results, ray_address, "bisect") as job:
        ready = {variant.name for variant in job.plan.variants}
        names = [name for name in variants if {side(name, good), side(name, bad)} <= ready]
        search = Search(good, commits, names, most_rounds, op, suite.tolerance, suspects)
        for trial in search.trials():
            measure(trial)
        found = search.bisection
        if found.change and suite.probes and search.measuring == [found.last_good, found.candidates[-1]]:
            found = dataclasses.replace(found, change=explained(found.change))
        store()
    warnings = [*job.plan.warnings, *(warning for run in runs for warning in run.outcome.warnings)]
    named = {good, bad, *found.candidates, *(each.commit for each in found.tried)}
    subjects = {commit: repository.subject(commit) for commit in named}
    return Bisected(found, good, bad, subjects, [run.run_id for run in runs], list(dict.fromkeys(warnings)))
