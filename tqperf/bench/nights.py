"""Which runs are nights, and storing one that was refused, so that `check` cannot take its silence for health.

Only a night can emit `tqperf.health.failing`, or make `check` say `failing`. A night that is refused before it measures
is stored as a failed run, with the reason.

- By a schedule, or with `prefect deployment run … --tag night`: Always, unless it is a review or a replay.
- Otherwise as a deployment, or from a terminal: Never.
- By cron or a script: `tqperf run` or the flow, with no terminal as standard input: If its suite has `check: true`.

A script's refusal may be somebody's first try, so it counts only for `nightly`, or for a suite that the store has seen.
Bad input, such as an unknown branch, counts only if the same settings once ran, and a suite that cannot be read does
not count. Without `check: true`, a script's failed measurement still fails `check` once its suite has six runs.
"""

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
