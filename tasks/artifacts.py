"""What a run shows in the Prefect UI. Losing any of it costs no result, so nothing here raises."""

import re
import time
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import flow_run

from tqperf.bench.progress import Follower, Trigger
from tqperf.redaction import redact, redact_text
from tqperf.report.render.blocks import Bullets, Document
from tqperf.report.render.escape import markdown_text
from tqperf.report.render.markdown import artifact, section
from tqperf.tasks.flow_runs import deployed_trigger, explain_late_runs, label, optional, this_run, without_retries
from tqperf.tasks.redacting import redact_markdown

# Each update makes the server work, and it may share a host with the measurement.
_PROGRESS_EVERY_S = 5


def show_markdown(name: str, markdown: str, prefix: str = "tqperf") -> None:
    """The run's one page. Pages of the same `name` share a key, under which the UI lists them by date."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-")
    if overrides := redact(flow_run.parameters).get("overrides"):
        markdown += f"\n\n{section(Document('Overrides', [Bullets(overrides)]))}"
    with optional() as client:
        client.read_flow_run(this_run().id)  # the page of a deleted run would stay in the UI for good
        create_markdown_artifact(redact_markdown(markdown), f"{prefix}-{slug or 'run'}", "Summary, warnings and charts")


def show_failure(name: str, error: BaseException) -> None:
    """Give a page to a run that was refused or stopped before it made one."""
    own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [flow_run.id]}, "type": {"any_": ["markdown"]}})
    with optional() as client:
        if not client.read_artifacts(artifact_filter=own, limit=1):
            lines = [line.strip(" -") for line in redact_text(str(error) or "It was interrupted.").splitlines()]
            show_markdown(name, artifact(Document(f"{name}: failed", errors=list(filter(None, lines))), {}))


class UiProgress(Follower):
    """Keeps a progress artifact up to date, and passes everything on to the caller's own follower."""

    def __init__(self, inner: Follower, title: str) -> None:
        self._inner, self._title = inner, title
        self._artifact: UUID | None = None
        self._due = 0.0
        self._share = 0.0

    def doing(self, activity: str, done: int = 0, total: int | None = None) -> None:
        self._inner.doing(activity, done, total)
        if total:
            self._share = done / total
            if time.monotonic() >= self._due:
                with without_retries():
                    self.show(f"{activity} ({done} of {total})")

    def begun(self, run_id: str) -> None:
        label(self._title, run_id)

    def say(self, line: str) -> None:
        get_run_logger().warning(line)
        self.show(line)
        self._inner.say(line)

    def output(self) -> str:
        return self._inner.output()

    def trigger(self) -> Trigger:
        return deployed_trigger() or self._inner.trigger()

    def show(self, activity: str) -> None:
        start, text = time.monotonic(), markdown_text(redact_text(activity))
        with optional() as client:
            explain_late_runs(client)
            if self._artifact is None:
                self._artifact = create_progress_artifact(100 * self._share, description=text)  # type: ignore[assignment]
            else:
                update_progress_artifact(self._artifact, 100 * self._share, text)
        # A server that hangs must not take most of the run's time.
        self._due = time.monotonic() + max(_PROGRESS_EVERY_S, 10 * (time.monotonic() - start))
