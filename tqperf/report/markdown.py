"""A measuring run as the artifact that the Prefect UI shows."""

from collections.abc import Mapping

from tqperf.report.render.blocks import Headline
from tqperf.report.render.markdown import artifact
from tqperf.report.run import run_report
from tqperf.verdicts.assessment import Assessment


def run_markdown(
    assessment: Assessment, files: Mapping[str, bytes], history: str = "", headline: Headline | None = None
) -> str:
    """With the charts among `files` inside. `history` is Markdown, to follow the answer, and `headline` its own."""
    return artifact(run_report(assessment).headed(headline), files, history)
