"""Which runs are nights, and storing one that was refused, so that `check` cannot take its silence for health."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tqperf.bench.job import Job
from tqperf.bench.progress import follower
from tqperf.errors import InputError, StoreError
from tqperf.redaction import redact, redact_text
from tqperf.results.run import Manifest, Outcome, Run
from tqperf.results.store import Store, list_runs
from tqperf.verdicts.assessment import assess

_KIND = "breakdown"
_LOOK_BACK = 200  # runs


def is_night(job: Job, error: BaseException | None = None) -> bool:
    """Whether a run that may end, or has ended, on this error is one that somebody relies on and nobody watches.

    A script may be cron's or somebody's first try. It is taken for cron's if it runs `nightly`, or a checked suite
    that the store has seen before. Bad input is taken for a typing mistake, unless the same settings once ran.
    """
    if (trigger := follower().trigger()) != "script":
        return trigger == "schedule"
    if not job.is_checked:
        return False
    if isinstance(error, InputError):
        settings = redact(asdict(job.suite))
        return any(
            _agree({key: settings[key] for key in settings.keys() & suite.keys()}, suite) for suite in _earlier(job)
        )
    return job.suite.name == "nightly" or job.has_begun or bool(_earlier(job))


def store_refusal(store: Store, settings: Mapping[str, Any], error: Exception) -> Manifest:
    """As a failed run that measured nothing. `settings` are the suite's, or at least its name."""
    from tqperf.report.publish import publish

    writer = store.begin(Manifest.new(_KIND, settings["name"], redact(settings), {}))
    follower().begun(writer.manifest)
    outcome = Outcome(status="failed", errors=[redact_text(str(error) or type(error).__name__)])
    publish(assess(Run(manifest=writer.manifest, outcome=outcome)), writer)
    writer.finish(outcome)
    return writer.manifest


def _agree(now: Any, was: Any) -> bool:
    """A stored suite has more: its references."""
    if not (isinstance(now, dict) and isinstance(was, dict)):
        return bool(now == was)
    return all(key in was and _agree(value, was[key]) for key, value in now.items())


def _earlier(job: Job) -> list[dict[str, Any]]:
    try:
        runs = list_runs(job.store, _KIND, _LOOK_BACK).runs
    except StoreError:
        return []
    return [manifest.suite for manifest, _ in runs if manifest.name == job.suite.name and manifest.suite.get("check")]
