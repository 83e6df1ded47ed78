"""Bisects a git repository of TransferQueue by measuring its commits."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tqperf.bench.cycle import Cycle
from tqperf.bench.job import Job
from tqperf.bench.progress import follower
from tqperf.bench.scripts.choose import operations_of
from tqperf.bench.strategy import Measure, Trial
from tqperf.cluster.git import Repository
from tqperf.errors import InputError, suggest
from tqperf.experiments.search import FEWEST_ROUNDS, Bisection, DoesNotRunError, Search, side
from tqperf.suites.references import versioned_variants
from tqperf.suites.schema import Suite
from tqperf.verdicts.compare import Comparison
from tqperf.verdicts.explaining.hotspots import culprits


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
    """Each step is stored as a run of kind `bisect`, which the history leaves out."""
    if most_rounds < FEWEST_ROUNDS:
        raise InputError(f"--max-rounds must be {FEWEST_ROUNDS} or more.")
    variants = versioned_variants(suite)
    if op is not None and op not in (known := operations_of(suite)):
        raise InputError(f"The suite has no operation '{op:.100}'. {suggest(op, known)}")
    repository = Repository(url.removeprefix("git+"))
    good, bad = repository.resolve(good), repository.resolve(bad)
    commits = repository.commits_between(good, bad)
    run_ids: list[str] = []
    warnings: list[str] = []
    under_way: list[str] = []  # the commits of the run that is not stored yet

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
        plain = dataclasses.replace(suite, rounds=1, budget_s=None, reference=None, ceilings=False, check=False)
        return dataclasses.replace(plain, name=f"bisect-{chosen[-1]:.10}", variants=sides)

    @contextlib.contextmanager
    def step(chosen: Sequence[str], names: Sequence[str]) -> Iterator[Measure]:
        """Its run is stored when the next begins, so that the last one can still be sampled."""
        store()
        follower().say(f"Measuring {chosen[-1]:.10} {repository.subject(chosen[-1])}")
        try:
            job.begin(at(chosen, names))
        except InputError as error:  # the ends have passed preflight, so it is this commit
            raise DoesNotRunError(chosen[-1], str(error)) from error
        under_way[:] = chosen
        try:
            yield job.measure
        except DoesNotRunError:
            store()
            raise

    def store() -> None:
        if under_way:
            under_way.clear()
            run = job.report().run
            run_ids.append(run.run_id)
            warnings.extend(run.outcome.warnings)

    def with_culprits(change: Comparison, pair: list[str]) -> Comparison:
        sides = [side(change.a.variant, commit) for commit in pair]
        only = {(name, change.scale, change.payload) for name in sides}
        job.measure(Trial(most_rounds, sides, only, sampled=True, slower=[change.a.key[1:]]))
        a, b = (dataclasses.replace(cell, variant=name) for cell, name in zip((change.a, change.b), sides, strict=True))
        return dataclasses.replace(change, culprits=culprits(job.record.run(True), a, b))

    with Job(at([good, bad], list(variants)), Cycle("bisect"), results, ray_address) as job:
        warnings += job.plan.warnings
        ready = {variant.name for variant in job.plan.variants}
        names = [name for name in variants if {side(name, good), side(name, bad)} <= ready]
        found = Search(good, commits, names, most_rounds, op, suite.tolerance).run(step)
        if found.change and suite.probes and under_way == (pair := [str(found.last_good), found.candidates[-1]]):
            found = dataclasses.replace(found, change=with_culprits(found.change, pair))
        store()
    named = {good, bad, *found.candidates, *(step.commit for step in found.steps)}
    subjects = {commit: repository.subject(commit) for commit in named}
    return Bisected(found, good, bad, subjects, run_ids, list(dict.fromkeys(warnings)))
