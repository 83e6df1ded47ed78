"""A measuring run's entry in Prefect: its name, its earlier attempts, the runs that wait for it, and old ones.

A run is named for its suite and its id in the store, but a name that somebody may have typed is never lost. One that
you give, or that the form has filled in, stays. One that Prefect has drawn for a run started by hand follows in
brackets. So find runs by their tags:

- The suite, and a review's `base` and `new` as given: The start, so refused runs have them too.
- The id in the store; each commit, whole and as eight digits: When the run enters the store.
- The verdict, such as `slower`: The end.

Each task is named for its step, variant, scale and iteration. A run that is due while another measures is
`WaitingItsTurn`, and its state names the other. A run that you cancel or delete stops, is stored as cancelled, and adds
no point to the history. Suspend does the same, and the state says so: a measurement cannot go on in new processes.

In the form, a box of `overrides` may hold several, parted by spaces, commas or lines. Quote a text that itself holds a
setting's `key=`.

Most of what a run adds to Prefect's database is events, which Prefect deletes after seven days. A page's charts take at
most 400 kB; the rest are named, and lie in the store.

Runs and their pages are kept for good. To drop old ones, set `TQPERF_PREFECT_DAYS` for `serve`, the worker or `tqperf
run`. Each run then deletes up to five flow runs of `tq-breakdown` and `tq-replay` that ended more than that many days
ago, with their tasks and pages. Their results stay in the store, and other flows are never touched.
"""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import coolname.data
import httpx
from prefect import get_client, get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas import FlowRun
from prefect.client.schemas.filters import ArtifactFilter, FlowFilter, FlowRunFilter
from prefect.client.schemas.sorting import FlowRunSort
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings
from prefect.states import Scheduled

from tqperf.bench.progress import Trigger
from tqperf.redaction import redact_text
from tqperf.report.render.escape import one_line

KEEP_DAYS = "TQPERF_PREFECT_DAYS"
_FLOWS = FlowFilter.model_validate({"name": {"any_": ["tq-breakdown", "tq-replay"]}})
# Deleting a night's task runs takes a while, and each run only has to keep up with one.
_MOST_DELETED = 5
_NIGHTS_TAGS = ("night", "auto-scheduled")  # a suite or a branch of such a name must not make its run a night
_LONGEST_TAG = 100


def this_run() -> FlowRun:
    context = FlowRunContext.get()
    assert context and context.flow_run, "not inside a flow"
    return context.flow_run


def deployed_trigger() -> Trigger | None:
    """None outside a deployment. A scheduler other than Prefect's tags its runs `night`."""
    run = this_run()
    if run.auto_scheduled or "night" in run.tags:
        return "schedule"
    return "hand" if run.deployment_id else None


@contextmanager
def optional() -> Iterator[SyncPrefectClient]:
    """For what only the UI shows. Losing it costs no result."""
    try:
        with get_client(sync_client=True) as client:
            yield client
    except ObjectNotFound:  # somebody has deleted it
        pass
    except httpx.HTTPError as error:
        get_run_logger().warning("Cannot update this run in the Prefect UI: %s", error)


def without_retries() -> AbstractContextManager[object]:
    """Otherwise a request to a server that has gone takes a minute to fail."""
    return temporary_settings({PREFECT_CLIENT_MAX_RETRIES: 0})


def run_name(title: str, when: str) -> str:
    """One made of these, if Prefect has made up the run's name. What somebody may have typed is never lost."""
    run = this_run()
    ours = re.fullmatch(rf"{re.escape(title)} (?:\d{{4}}-[\d: -]+ UTC|\d{{8}}-\d{{6}}-\S+)( \(\S+\))?", run.name)
    if ours:
        return f"{title} {when}{ours[1] or ''}"
    first, _, second = run.name.partition("-")
    if first not in _words("adj_any") or second not in _words("subj"):
        return run.name
    # Whoever starts a deployment can type `fast-python` too.
    return f"{title} {when} ({run.name})" if run.deployment_id and not run.auto_scheduled else f"{title} {when}"


def label(title: str, run_id: str) -> None:
    run = this_run()
    with optional() as client:
        run.name = run_name(title, run_id)
        client.update_flow_run(run.id, name=run.name)


def add_tags(*texts: str) -> None:
    """The UI finds runs by their tags, whatever their names are."""
    run = this_run()
    tags = (one_line(redact_text(text))[:_LONGEST_TAG] for text in texts)
    with optional() as client:
        own = [f"{tag} (name)" if tag in _NIGHTS_TAGS else tag for tag in tags]
        run.tags = list(dict.fromkeys([*run.tags, *own]))
        client.update_flow_run(run.id, tags=run.tags)


def forget_earlier_attempts() -> None:
    if this_run().run_count > 1:
        with optional() as client:
            _delete_artifacts(client, this_run())


def explain_late_runs(client: SyncPrefectClient) -> None:
    """`serve` and a worker start one run at a time, and Prefect calls the others late without saying why."""
    run = this_run()
    for late in read_runs(client, {"state": {"name": {"any_": ["Late"]}}}) if run.deployment_id else ():
        if late.work_pool_id == run.work_pool_id:
            message = f"Waits for the run '{run.name}' to end, since two runs at once would measure each other."
            client.set_flow_run_state(
                late.id, Scheduled(scheduled_time=late.expected_start_time, name="WaitingItsTurn", message=message)
            )


def forget_old_runs() -> None:
    """Only if asked. Their results stay in the store."""
    days = os.environ.get(KEEP_DAYS, "off")
    if not re.fullmatch(r"[1-9][0-9]{0,4}", days):
        if days.lower() != "off":
            get_run_logger().warning(
                "%s must be a number of days or `off`, not %r. No run is deleted.", KEEP_DAYS, days
            )
        return
    with optional() as client:
        before = datetime.now(UTC) - timedelta(days=int(days))
        for old in read_runs(client, {"end_time": {"before_": before}}, limit=_MOST_DELETED):
            _delete_artifacts(client, old)
            client.delete_flow_run(old.id)


def read_runs(
    client: SyncPrefectClient, which: dict[str, Any], sort: FlowRunSort | None = None, limit: int | None = None
) -> list[FlowRun]:
    """Of the measuring flows."""
    chosen = FlowRunFilter.model_validate(which)
    return client.read_flow_runs(flow_filter=_FLOWS, flow_run_filter=chosen, sort=sort, limit=limit)


def _words(kind: str) -> set[str]:
    """Of coolname's, from which Prefect draws an adjective and an animal."""
    lists: dict[str, Any] = coolname.data.config
    return {word for name in lists[kind]["lists"] for word in lists[name]["words"]}


def _delete_artifacts(client: SyncPrefectClient, run: FlowRun) -> None:
    own = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run.id]}})
    for artifact in client.read_artifacts(artifact_filter=own):
        client.delete_artifact(artifact.id)
