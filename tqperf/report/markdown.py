"""A measuring run as the artifact that the Prefect UI shows."""

from collections.abc import Mapping

from tqperf.report.render.markdown import artifact
from tqperf.report.run import run_report
from tqperf.verdicts.assessment import Assessment


def run_markdown(assessment: Assessment, files: Mapping[str, bytes], history: str = "") -> str:
    """With the charts among `files` inside. `history` is Markdown, to follow the answer."""
    return artifact(run_report(assessment), files, history)
