"""The report that ends a run."""

from tqperf.bench.job import Job
from tqperf.errors import TqperfError
from tqperf.redaction import redact_text
from tqperf.report.markdown import bullets, run_markdown
from tqperf.tasks.artifacts import show_markdown
from tqperf.tasks.step import step
from tqperf.verdicts.assessment import Assessment


@step("report")
def report(job: Job) -> tuple[Assessment, dict[str, bytes]]:
    return job.report()


def show_run(job: Job, assessment: Assessment, files: dict[str, bytes], results: str | None) -> None:
    """The run's artifact, with the check of the history if the suite asks for one."""
    history = _history(job, results) if job.suite.check else ""
    show_markdown(job.suite.name, run_markdown(assessment, files, history))


def _history(job: Job, results: str | None) -> str:
    from tqperf.tasks.check import check_history

    writer = job.record.writer
    if writer.spooled:
        return bullets("History", ["Not checked, because this run is not in the store yet."])
    try:
        return check_history(results, writer.manifest.run_id)
    except TqperfError as error:
        return bullets("History", [redact_text(f"Not checked: {error}")])
