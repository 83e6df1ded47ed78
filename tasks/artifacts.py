"""What a run shows in the Prefect UI. Losing any of it costs no result, so nothing here raises.

The run's Artifacts tab holds its progress and one page with the headline, the errors, the check of the history, the
summary, the warnings, the charts and the overrides. Progress counts the suite's iterations or a replay's requests; with
a budget, it counts its seconds while those are behind. A run that settles early goes to 100%. After a retry, the page
is that of the last attempt. A refused, partial or failed measurement is a failed flow run that still has this page. A
regression leaves the run completed. Regressions and bad nights emit events that can call a webhook, and `check
--max-age` notices nights that never ran.
"""

import re
import time
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.client.schemas.filters import ArtifactFilter
from prefect.runtime import flow_run

from tqperf.bench.progress import Follower, Trigger
from tqperf.redaction import redact, redact_text
from tqperf.report.headline import SHORT_COMMIT
from tqperf.report.render.blocks import Bullets, Document
from tqperf.report.render.escape import markdown_text
from tqperf.report.render.markdown import artifact, section
from tqperf.results.run import Manifest
from tqperf.tasks.flow_runs import (
    add_tags,
    deployed_trigger,
    explain_late_runs,
    label,
    optional,
    this_run,
    without_retries,
)
from tqperf.tasks.forms import separated
from tqperf.tasks.redacting import redact_markdown

# Each update makes the server work, and it may share a host with the measurement.
_PROGRESS_EVERY_S = 5


def show_markdown(name: str, markdown: str, prefix: str = "tqperf") -> None:
    """The run's one page. Pages of the same `name` share a key, under which the UI lists them by date."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-")
    if overrides := redact({"overrides": separated(flow_run.parameters.get("overrides") or [])})["overrides"]:
        markdown += f"\n\n{section(Document('Overrides', [Bullets(overrides)]))}"
    with optional() as client:
        client.read_flow_run(this_run().id)  # the page of a deleted run would stay in the UI for good
        page = redact_markdown(markdown)
        # The list of a run's artifacts shows only their descriptions.
        create_markdown_artifact(page, f"{prefix}-{slug or 'run'}", page.partition("\n")[0].lstrip("# "))


def show_failure(name: str, error: BaseException) -> None:
    """Give a page to a run that was refused or stopped before it made one."""
    own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [flow_run.id]}, "type": {"any_": ["markdown"]}})
    with optional() as client:
        if not client.read_artifacts(artifact_filter=own, limit=1):
            document = Document(f"{name}: cancelled", ["It was stopped before it had measured anything."])
            if isinstance(error, Exception):
                lines = [line.strip(" -") for line in redact_text(str(error) or type(error).__name__).splitlines()]
                document = Document(f"{name}: failed", errors=list(filter(None, lines)))
            show_markdown(name, artifact(document, {}))


class UiProgress(Follower):
    """Keeps a progress artifact up to date, and passes everything on to the caller's own follower."""

    def __init__(self, inner: Follower, title: str) -> None:
        self._inner, self._title = inner, title
        self._artifact: UUID | None = None
        self._due = 0.0
        self._share = 0.0

    def doing(self, activity: str, done: int = 0, total: int | None = None, unit: str = "iterations") -> None:
        self._inner.doing(activity, done, total, unit)
        if total:
            self._share = done / total
            if time.monotonic() >= self._due:
                with without_retries():
                    self.show(f"{done:,} of {total:,} {unit}. {activity}")

    def begun(self, manifest: Manifest) -> None:
        """Tags the suite's name, and each commit: whole, and as short as a headline has it."""
        self._inner.begun(manifest)
        label(self._title, manifest.run_id)
        commits = [commit for commit, _ in manifest.environment.get("commits", {}).values()]
        add_tags(manifest.run_id, manifest.name, *(commit[:SHORT_COMMIT] for commit in commits), *commits)

    def ended(self, word: str, is_complete: bool) -> None:
        """A run that has settled every verdict leaves some of its budget, and its work is done all the same."""
        if is_complete:
            self._share = 1.0
        self.show(f"Ended: {word}")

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
