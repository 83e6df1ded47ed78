"""Keeps secrets out of Prefect's database: the parameters, states, logs and pages of every flow and task."""

import functools
import logging
import re
import traceback
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, get_client, get_run_logger

from tqperf.errors import TqperfError
from tqperf.redaction import redact, redact_text
from tqperf.report.render.escape import markdown_text
from tqperf.tasks.flow_runs import this_run

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

# The text of a line or of a table's cell, after the mark of a heading or a list item. A chart is no text.
_MARKDOWN_TEXT = re.compile(r"(?m)^!\[.*|^#+ |^- |((?:\\.|[^|\n])+)")


class RedactingFlow(Flow[Parameters, Result]):
    """The function gets the real values, and the server a redacted copy."""

    def __init__(self, function: Callable[Parameters, Result], name: str, **options: Any) -> None:
        @functools.wraps(function)
        def body(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            _redact_stored_parameters()
            return function(*args, **kwargs)

        for logger in ("prefect.flow_runs", "prefect.task_runs"):
            logging.getLogger(logger).addFilter(_tidy)
        super().__init__(redacting_errors(body), name=name, persist_result=False, retries=0, **options)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return dict(redact(super().serialize_parameters(parameters)))


def redacting_flow(name: str) -> Callable[[Callable[Parameters, Result]], RedactingFlow[Parameters, Result]]:
    return lambda function: RedactingFlow(function, name)


def redacting_errors(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Prefect copies an exception's text into the state of the run that it ends, and into that state's event."""

    @functools.wraps(function)
    def redacted(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except TqperfError as error:
            error.args = (redact_text(str(error)),)
            raise
        except Exception as error:
            if (text := redact_text(str(error))) == str(error):
                raise
            # Other exceptions, such as OSError, do not take their text from `args`.
            raise RuntimeError(f"{type(error).__name__}: {text}") from error

    return redacted


def redact_markdown(markdown: str) -> str:
    """Its escapes would keep a secret from being recognised, so each piece is looked at without them."""

    def redacted(piece: re.Match[str]) -> str:
        plain = re.sub(r"\\(.)|\u2060", r"\1", piece[1] or "")
        return piece[0] if (hidden := redact_text(plain)) == plain else markdown_text(hidden)

    return _MARKDOWN_TEXT.sub(redacted, markdown)


def _redact_stored_parameters() -> None:
    """Whoever starts a deployment hands its parameters to the server directly."""
    run = this_run()
    if (hidden := redact(run.parameters)) != run.parameters:
        with get_client(sync_client=True) as client:
            client.update_flow_run(run.id, parameters=hidden)
        get_run_logger().warning("A parameter may hold a secret, and is now hidden. Keep keys in the environment.")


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
