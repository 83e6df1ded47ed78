"""The tasks of the flow `tq-breakdown`. Calls are timed in the Ray actors, so a task adds nothing to a time."""

from tqperf.bench.iteration import LiveIteration
from tqperf.bench.job import Job
from tqperf.bench.round import Round
from tqperf.bench.scenarios import cycle, scripted
from tqperf.bench.session import Session
from tqperf.report.markdown import run_markdown
from tqperf.report.render import markdown
from tqperf.suites.workload import Workload
from tqperf.tasks.artifacts import show_markdown
from tqperf.tasks.named import named_task


@named_task("cluster setup")
def set_up_cluster(job: Job) -> None:
    """Check that the cluster can run the suite, join or start Ray, and begin the run in the store."""
    job.set_up()


@named_task("start variant", "start {variant}, {round.label}")
def start_variant(round: Round, variant: str) -> Session:
    """Start a private TransferQueue, with fresh writers and readers. A round's variants start together."""
    return round.start(variant)


def start_variants(round: Round) -> None:
    for variant in round.to_start:
        with round.guarding(variant):
            start_variant(round, variant)


@named_task("count work", "count {variant}")
def count_work(round: Round, variant: str) -> None:
    """Count the lines and requests of each call, in iterations that are not timed."""
    round.count_work(variant)


@named_task("soak", "soak at {work.scale} {work.payload}")
def soak(round: Round, work: Workload) -> None:
    """Many iterations in one session, to see what grows: memory, descriptors, threads or a call's time."""
    round.soak_at(work)


@named_task("data prep", "prepare {iteration.label}")
def prepare_data(iteration: LiveIteration) -> None:
    """Make each writer's payload."""
    cycle.prepare(iteration)


@named_task("PUT", "PUT {iteration.label}")
def put(iteration: LiveIteration) -> None:
    """Time `kv_batch_put` in the writers."""
    cycle.put(iteration)


@named_task("list", "list {iteration.label}")
def list_keys(iteration: LiveIteration) -> None:
    """Time `kv_list` in the readers, and verify the keys."""
    cycle.list_keys(iteration)


@named_task("GET", "GET {iteration.label}")
def get(iteration: LiveIteration) -> None:
    """Time `kv_batch_get` in the readers, and verify every byte."""
    cycle.get(iteration)


@named_task("clear", "clear {iteration.label}")
def clear(iteration: LiveIteration) -> None:
    """Time `kv_clear` in the writers, and verify that nothing is left."""
    cycle.clear(iteration)


@named_task("step", "step {iteration.label}")
def play_training_step(iteration: LiveIteration) -> None:
    """Time and verify every call of one step of `rl-step`, `stream` or a profile."""
    scripted.play(iteration)


@named_task("parse", "parse {iteration.label}")
def parse(iteration: LiveIteration) -> None:
    """Split each call's time into stages, from its spans and the servers' logs."""
    iteration.parse()


@named_task("store", "store {iteration.label}")
def store(job: Job, iteration: LiveIteration) -> None:
    """Write the iteration's rows as Parquet, so that a run that is killed keeps them."""
    job.live.add(iteration)


@named_task("take turns", "take turns at {work.scale} {work.payload}, {round.label}")
def take_turns(round: Round, work: Workload) -> None:
    """Further iterations within a budget. A task for each call of thousands would take longer than the calls."""
    round.take_turns(work)


@named_task("sample stacks", "sample {variant} {work.scale} {work.payload}")
def sample_stacks(round: Round, variant: str, work: Workload) -> None:
    """Find the lines that take the time, in iterations that are not timed."""
    round.sample_stacks(variant, work)


@named_task("report")
def report(job: Job) -> None:
    """Compare the variants, draw the charts and the page, and mark the run as ended."""
    job.report()


def show_run(job: Job) -> None:
    """The run's page in the Prefect UI."""
    history = markdown.section(job.checked.document) if job.checked else ""
    headline = job.checked.document.headline if job.checked else None
    show_markdown(job.suite.name, run_markdown(job.assessment, job.files, history, headline))
