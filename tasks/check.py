"""The check of the history that ends a nightly run, and the events that make a bad night heard.

A suite with `check: true`, such as `nightly`, ends with the check. It is shown in the run's Prefect artifact, at the
end of the output of `tqperf run`, and under `check` in the run's JSON. `tqperf run --fail-on-regression` turns the
check on for any suite and, if the run itself went well, exits as `tqperf check` would; a check that could not run gives
2.

- `tqperf.regression.confirmed`. Emitted: Once for each regression, with the resource `tqperf.series.ID`. Payload,
  besides `message`: The change's JSON, `confirmed_by` (the run), and the `headline` with which `message` begins.
- `tqperf.health.failing`. Emitted: Each night that fails. Payload, besides `message`: The problem's JSON.
- `tqperf.health.stale`, `tqperf.health.incomplete`. Emitted: Once for each problem. Payload, besides `message`: The
  problem's JSON.
- `tqperf.check.failed`. Emitted: Each night whose check could not run. Payload, besides `message`: `run_ids`.

A note in the store keeps later nights from repeating an event. A night that is refused, cancelled or stopped by an
error before its check is failing too. One that is killed can emit nothing, and Prefect emits `prefect.flow-run.Crashed`
for a deployment's.
"""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from prefect import get_run_logger
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events import emit_event
from prefect.runtime import flow_run

from tqperf.bench.job import Checked, Job
from tqperf.bench.nights import is_night, store_refusal
from tqperf.bench.progress import follower
from tqperf.errors import StoreError, TqperfError
from tqperf.redaction import redact, redact_results, redact_text
from tqperf.report.history import nightly_report, publish_history, regression_headline
from tqperf.report.history_words import change_json, check_json, problem_json, sentence
from tqperf.report.render.blocks import Document, Phrase
from tqperf.report.render.escape import one_line
from tqperf.results.run import Manifest
from tqperf.results.store import Store
from tqperf.tasks.flow_runs import optional, read_runs, this_run
from tqperf.tasks.named import named_task
from tqperf.verdicts.changes import Check, check
from tqperf.verdicts.history.notes import ANNOUNCE, Note, add_note

REGRESSION_EVENT = "tqperf.regression.confirmed"
HEALTH_EVENT = "tqperf.health.{}"  # failing, stale or incomplete
UNCHECKED_EVENT = "tqperf.check.failed"


def check_history(store: Store, manifest: Manifest, spooled: bool = False) -> Checked:
    """Emit one event for each regression and problem that no earlier check announced, or one if there is no check."""
    run_id, suite = manifest.run_id, manifest.name
    try:
        if spooled:
            raise StoreError("this run is not in the store yet.")
        return _check(store, run_id)
    except Exception as error:  # whatever it is, the run keeps its report and somebody is told
        message = f"The history was not checked after run {run_id}: {_cause(error)}"
        if follower().trigger() != "hand":
            _emit(UNCHECKED_EVENT, f"suite.{suite}", suite, {"message": message, "run_ids": [run_id]})
        failure = {"status": "failed", "health": "incomplete", "errors": [message], "warnings": []}
        return Checked(Document("History", [Phrase(message, "bad")]), failure, StoreError.exit_status)


def fail_night(title: str, job: Job | None, results: str | None, error: BaseException) -> None:
    """Announce a night that ended before its check. One that was refused is stored as failed, and checked after all."""
    if flow_run.flow_name != "tq-breakdown" or flow_run.parameters.get("new"):  # such runs are not history
        return
    night = is_night(job, error) if job else follower().trigger() == "schedule"
    if not night or (job and job.checked):
        return
    if isinstance(error, Exception) and not (job and job.has_begun):
        with suppress(StoreError):
            store = Store(results)
            settings = asdict(job.suite) if job else {"name": _last_name(store) or title, "check": True}
            check_history(store, store_refusal(store, settings, error))
            return
    suite, run_ids = job.suite.name if job else title, [job.result.run_id] if job and job.result else []
    message = f"A run of {suite} ended before the history was checked: {_cause(error)}"
    payload = {"health": "failing", "message": message, "run_ids": run_ids}
    _emit(HEALTH_EVENT.format("failing"), f"suite.{suite}", suite, payload)


def _last_name(store: Store) -> str | None:
    """A suite that cannot be read keeps the name of its last night, so that its next good one ends the failure."""
    this, stored = this_run(), set(store.run_ids())
    which = {"tags": {"any_": ["auto-scheduled", "night"]}, "start_time": {"is_null_": False}}
    with optional() as client:
        for run in read_runs(client, which, FlowRunSort.START_TIME_DESC):
            if run.parameters == redact(this.parameters) and (run_ids := stored.intersection(run.tags)):
                return store.manifest(max(run_ids)).name
    return None


@named_task("check-history")
def _check(store: Store, run_id: str) -> Checked:
    found, page = check(store), None
    # Every event goes out before anything is written, so that a store that fails now repeats an alarm and loses none.
    notes = _announce(found, run_id)
    try:
        for note in notes:
            add_note(store, note)
        page = publish_history(found, store)
    except StoreError as error:
        found.warnings.append(f"{error} The history's page is not saved.")
        get_run_logger().warning(found.warnings[-1])
    document = check_json(found) | {"files": [page] if page else []}
    return Checked(nightly_report(found, run_id, page), document, found.exit_status)


def _announce(found: Check, run_id: str) -> list[Note]:
    """Returns the notes that keep later checks from repeating these events."""
    notes = []
    for problem in found.problems:
        event, payload = HEALTH_EVENT.format(problem.health), problem_json(problem) | {"confirmed_by": run_id}
        if problem.id not in found.announced and _emit(event, f"problem.{problem.id}", problem.health, payload):
            notes.append(Note(kind=ANNOUNCE, problem_id=problem.id, reason=problem.message))
    for change in found.regressions:
        headline = regression_headline([change]).title
        told = {"headline": headline, "message": f"{headline}. {sentence(change)}"}
        payload = change_json(change) | told | {"confirmed_by": run_id}
        if not change.announced and _emit(REGRESSION_EVENT, f"series.{change.series.id}", change.series.name, payload):
            notes.append(change.note(ANNOUNCE))
    return notes


def _emit(event: str, subject: str, name: str, payload: dict[str, Any]) -> bool:
    resource = {"prefect.resource.id": f"tqperf.{one_line(subject)}", "prefect.resource.name": one_line(name)}
    payload = payload | {"message": one_line(payload["message"])}
    with optional() as client:
        client.hello()  # waits for a server that is restarting, which an event does not
        return emit_event(event, redact_results(resource), payload=redact_results(payload)) is not None
    return False


def _cause(error: BaseException) -> str:
    if not isinstance(error, Exception):
        return "it was interrupted."
    return redact_text(str(error) if isinstance(error, TqperfError) else f"{type(error).__name__}: {error}")
