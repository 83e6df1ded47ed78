"""The tasks that the flow `tq-replay` has besides those of `measure`."""

from tqperf.bench.session import Session
from tqperf.replay.job import ReplayJob
from tqperf.replay.report import replay_report
from tqperf.report.render import markdown
from tqperf.tasks.artifacts import show_markdown
from tqperf.tasks.named import named_task


@named_task("read trace")
def read_trace(job: ReplayJob) -> int:
    """Work out when each request is due, and how large it is. Returns how many there are."""
    return len(job.schedule)


@named_task("warm-up")
def warm_up(job: ReplayJob, session: Session) -> None:
    """Have each client send requests of the median size, which are verified and not reported."""
    job.warm_up(session)


@named_task("replay")
def send_requests(job: ReplayJob, session: Session) -> None:
    """Time a PUT, a GET and a clear for each request as it comes due, and store the rows meanwhile."""
    job.send_requests(session)


def show_replay(job: ReplayJob) -> None:
    """The run's page in the Prefect UI."""
    assert job.result is not None
    show_markdown("replay", markdown.artifact(replay_report(job.result, job.summary), job.files))
