"""What every measuring flow needs in order to run unattended.

**Runs take turns.** On a host they share a file lock in `TQPERF_HOME` (default `~/.tqperf`). Deployments, and runs on
an existing Ray cluster, also take the global concurrency limit `tqperf-cluster` on the configured Prefect server. A run
waits up to six hours for its turn, and then runs preflight. A bisection keeps the host until it ends. A killed run
frees the limit in about a minute. If separate clusters share a server, give each its own `TQPERF_CLUSTER=NAME`, which
makes the limit `tqperf-NAME`. On your own server set
`PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE=prefect.server.concurrency.lease_storage.filesystem`: by default a restart
during a run leaves the limit taken, until `prefect gcl update tqperf-cluster --active-slots 0`.

**Missed nights do not pile up.** After an outage, or a stop of `serve`, only the latest due run of a deployment
measures. The earlier ones end as `Skipped`.
"""

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, TypeVar

from prefect import get_client, get_run_logger
from prefect.client.schemas.filters import DeploymentFilter, FlowRunFilter
from prefect.concurrency.sync import concurrency
from prefect.context import FlowRunContext
from prefect.exceptions import ObjectAlreadyExists
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect.states import Completed

from tqperf.bench.job import Job
from tqperf.bench.progress import followed_by, follower
from tqperf.cluster.lock import LONGEST_WAIT_S
from tqperf.errors import MeasurementError, PreflightError, TqperfError
from tqperf.folders import home
from tqperf.redaction import redact, redact_text
from tqperf.report.headline import headline
from tqperf.results.kinds import kind_named
from tqperf.results.location import resolve_uri
from tqperf.tasks.abandoned import until_abandoned
from tqperf.tasks.artifacts import UiProgress, show_failure
from tqperf.tasks.check import fail_night
from tqperf.tasks.flow_runs import add_tags, forget_earlier_attempts, forget_old_runs, optional, run_name, this_run
from tqperf.tasks.forms import separated, with_parameter_names
from tqperf.tasks.redacting import RedactingFlow

Json = dict[str, Any]
SomeJob = TypeVar("SomeJob", bound=Job)

# How long a killed run blocks the next. Prefect allows no less.
_LEASE_S = 60


_job: ContextVar[Any] = ContextVar("tqperf_job", default=None)  # of the flow run in this context


def measuring_flow(name: str, subject: str) -> Callable[[Callable[..., Json]], RedactingFlow[..., Json]]:
    """For a function with a `results` parameter. Its runs are named for the parameter `subject`.

    A run skips a missed night, keeps results out of a worker's temporary folder, shows its progress, and has a
    Markdown artifact even if it fails.
    """

    def title() -> str:
        return PurePath(redact_text(str(flow_run.parameters.get(subject) or name)).removesuffix(".gz")).stem[:60]

    def decorate(function: Callable[..., Json]) -> RedactingFlow[..., Json]:
        @functools.wraps(function)
        def body(*args: Any, **kwargs: Any) -> Any:
            forget_earlier_attempts()
            add_tags(title(), *_versions_asked_for())
            if _superseded():
                return Completed(name="Skipped", message="A later scheduled run is due, and measures instead.")
            call = inspect.signature(function).bind(*args, **kwargs)
            is_commands = _job.get() is not None
            with using_job(_job.get()), followed_by(progress := UiProgress(follower(), title())):
                try:
                    if not is_commands:
                        _separate_overrides(call.arguments)
                    call.arguments["results"] = _lasting_store(call.arguments.get("results"))
                    return function(*call.args, **call.kwargs)
                except BaseException as error:
                    if isinstance(error, TqperfError) and not is_commands:
                        error.args = (with_parameter_names(str(error), call.signature.parameters),)
                    show_failure(title(), error)
                    fail_night(title(), _job.get(), call.arguments.get("results"), error)
                    raise
                finally:
                    if (job := _job.get()) and job.result:
                        _show_end(progress, job)

        return RedactingFlow(
            body, name, flow_run_name=lambda: run_name(title(), f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC")
        )

    return decorate


@contextmanager
def using_job(job: Job | None) -> Iterator[None]:
    """A flow that is called inside runs this job, which a command has made from the same parameters."""
    token = _job.set(job)
    try:
        yield
    finally:
        _job.reset(token)


def prepared_job() -> Any:
    """That of `using_job`, if any. It may be through preflight already."""
    return _job.get()


@contextmanager
def unattended(job: SomeJob, show: Callable[[SomeJob], None]) -> Iterator[None]:
    """Enter the job with the cluster to itself. However its run ends, `show` it, and raise if it has errors."""
    _job.set(job)
    try:
        # The cluster is locked last and unlocked last: a server that has gone must not delay the job's end.
        with ExitStack() as lock, until_abandoned(), job:
            lock.enter_context(_cluster_lock(job.ray_address))
            forget_old_runs()
            yield
    finally:
        if job.result:
            show(job)
    if job.result and job.result.outcome.errors:
        raise MeasurementError(" ".join(job.result.outcome.errors))


@contextmanager
def _cluster_lock(ray_address: str | None) -> Iterator[None]:
    """Deployments and runs on an existing cluster can start on any host, so they also share a limit on the server."""
    context = FlowRunContext.get()
    deployed = bool(context and context.flow_run and context.flow_run.deployment_id)
    if not (get_current_settings().api.url and (deployed or ray_address)):
        yield
        return
    with get_client(sync_client=True) as client, ExitStack() as stack:
        with suppress(ObjectAlreadyExists):
            client.upsert_global_concurrency_limit_by_name(_limit_name(), 1)
        if client.read_global_concurrency_limit_by_name(_limit_name()).active_slots:
            follower().say(f"Waiting for another measuring run on this cluster (limit {_limit_name()})")
        slot = concurrency(
            _limit_name(),
            timeout_seconds=LONGEST_WAIT_S,
            lease_duration=_LEASE_S,
            strict=True,
            raise_on_lease_renewal_failure=False,  # a server that restarts must not cost the night's measurement
        )
        try:
            stack.enter_context(slot)
        except TimeoutError as error:
            raise PreflightError(
                f"Another measuring run has held this cluster for {LONGEST_WAIT_S // 3600} hours. Cancel it, or if "
                f"there is none, run `prefect gcl update {_limit_name()} --active-slots 0`."
            ) from error
        yield
        # Prefect frees the slot with a new client, which gives up on a restarting server at once. This one waits.
        client.api_healthcheck()


def _versions_asked_for() -> list[str]:
    given = flow_run.parameters
    return [given[side] for side in ("base", "new") if given.get(side)] if given.get("new") else []


def _separate_overrides(arguments: dict[str, Any]) -> None:
    """On the server too, where a secret is recognised only in an override that stands alone."""
    given = arguments.get("overrides") or []
    if (overrides := separated(given)) != given:
        arguments["overrides"] = overrides
        with optional() as client:
            client.update_flow_run(this_run().id, parameters=redact(this_run().parameters | {"overrides": overrides}))


def _show_end(progress: UiProgress, job: Job) -> None:
    assert job.result is not None
    outcome = job.result.outcome
    headed = headline(job.assessment) if kind_named(job.kind).has_cells else None
    if job.checked and not headed:
        headed = job.checked.document.headline
    progress.ended(headed.verdict if headed else outcome.word, outcome.status == "ok")
    if headed:
        add_tags(headed.verdict)


def _limit_name() -> str:
    """Separate clusters that share a Prefect server each set their own `TQPERF_CLUSTER`."""
    return f"tqperf-{os.environ.get('TQPERF_CLUSTER') or 'cluster'}"


def _superseded() -> bool:
    """Whether this run was scheduled, and so long ago that a later one of its deployment has come due too."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    if run is None or not run.auto_scheduled:
        return False
    due = {"after_": run.expected_start_time, "before_": datetime.now(UTC)}
    later = {"expected_start_time": due, "id": {"not_any_": [run.id]}, "tags": {"all_": ["auto-scheduled"]}}
    with get_client(sync_client=True) as client:
        return bool(
            client.read_flow_runs(
                deployment_filter=DeploymentFilter.model_validate({"id": {"any_": [run.deployment_id]}}),
                flow_run_filter=FlowRunFilter.model_validate(later),
                limit=1,
            )
        )


def _lasting_store(results: str | None) -> str | None:
    """A worker starts each run in a folder that it then deletes, so there a relative path counts from tqperf's home."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.work_pool_id):
        return results
    chosen = os.path.expanduser(results or os.environ.get("TQPERF_RESULTS") or "results")
    if "://" in resolve_uri(chosen) or os.path.isabs(chosen):
        return results
    get_run_logger().info("The store is %s on the worker's host.", home(chosen))
    return str(home(chosen))
