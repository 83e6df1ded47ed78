"""How a flow shows a job that has been reported."""

import dataclasses
from typing import Any

from tqperf.bench.iterated import Measured
from tqperf.bench.job import Job
from tqperf.replay.job import Replayed
from tqperf.replay.report import replay_json, replay_report
from tqperf.report.document import run_document
from tqperf.report.markdown import run_markdown
from tqperf.report.render import markdown
from tqperf.tasks.artifacts import show_markdown
from tqperf.tasks.check import check_history


def show_run(job: Job[Measured], whole: bool) -> dict[str, Any]:
    """With the check of the history, if the suite asks for one. That stays with the job's result, for the command."""
    assert job.result is not None
    if job.suite.check and whole:
        writer = job.record.writer
        job.result = dataclasses.replace(job.result, checked=check_history(job.store, writer.manifest, writer.spooled))
    checked = job.result.checked
    history = markdown.section(checked.document) if checked else ""
    show_markdown(job.suite.name, run_markdown(job.result.assessment, job.result.files, history))
    return run_document(job.result.assessment) | ({"check": checked.json} if checked else {})


def show_replay(job: Job[Replayed], whole: bool) -> dict[str, Any]:
    assert job.result is not None
    show_markdown("replay", markdown.artifact(replay_report(job.result.run, job.result.summary), job.result.files))
    return replay_json(job.result.run, job.result.summary)
