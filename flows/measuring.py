"""What every measuring flow needs in order to run unattended."""

import functools
import inspect
import logging
import os
import traceback
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, ParamSpec

from prefect import Flow, get_client, get_run_logger
from prefect.context import FlowRunContext
from prefect.runtime import flow_run
from prefect.states import Completed

from tqperf.bench.progress import followed_by, follower
from tqperf.errors import TqperfError
from tqperf.flows.turn import superseded
from tqperf.folders import home
from tqperf.redaction import redact, redact_text
from tqperf.results.location import resolve_uri
from tqperf.tasks.artifacts import UiProgress

Parameters = ParamSpec("Parameters")
Document = dict[str, Any]


class _MeasuringFlow(Flow[Parameters, Document]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        """This is the copy that the server gets; the function still gets the real values."""
        return dict(redact(super().serialize_parameters(parameters)))


def measuring_flow(name: str, subject: str) -> Callable[[Callable[Parameters, Document]], Flow[Parameters, Document]]:
    """Make a flow of a function that has a `results` parameter. Its runs are named for the parameter `subject`.

    A run skips a missed night, keeps secrets out of the UI and results out of a worker's temporary folder, shows its
    progress, and has a Markdown artifact even if it fails.
    """

    def title() -> str:
        return PurePath(redact_text(str(flow_run.parameters.get(subject) or name))).stem[:60]

    def decorate(function: Callable[Parameters, Document]) -> Flow[Parameters, Document]:
        @functools.wraps(function)
        def unattended(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
            _hide_stored_secrets()
            if superseded():
                return Completed(name="Skipped", message="A later scheduled run is due, and measures instead.")
            call = inspect.signature(function).bind(*args, **kwargs)
            progress = UiProgress(follower())
            try:
                call.arguments["results"] = _lasting_store(call.arguments.get("results"))
                with followed_by(progress):
                    return function(*call.args, **call.kwargs)
            except BaseException as error:
                if isinstance(error, TqperfError):
                    error.args = (redact_text(str(error)),)
                progress.show_failure(title(), error)
                raise

        for logger in ("prefect.flow_runs", "prefect.task_runs"):
            logging.getLogger(logger).addFilter(_tidy)
        return _MeasuringFlow(
            unattended,
            name=name,
            flow_run_name=lambda: f"{title()} {datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC",
            persist_result=False,
            retries=0,
        )

    return decorate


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


def _hide_stored_secrets() -> None:
    """Whoever starts a deployment hands its parameters to the server directly."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    if run and (hidden := redact(run.parameters)) != run.parameters:
        with get_client(sync_client=True) as client:
            client.update_flow_run(run.id, parameters=hidden)
        get_run_logger().warning("A parameter held a secret, now hidden. Put keys in the worker's environment instead.")


def _tidy(record: logging.LogRecord) -> bool:
    """No secret, no traceback for an expected error, and no line for each of hundreds of tasks that ends."""
    message = record.getMessage()
    if record.name == "prefect.task_runs" and message.startswith("Finished in state"):
        return False
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, TqperfError):
        if message.startswith("Engine execution exited"):  # the flow has logged this error already
            return False
        message = str(error)
    elif error:
        message += f"\n{''.join(traceback.format_exception(error))}"
    record.msg, record.args, record.exc_info = redact_text(message), None, None
    return True
