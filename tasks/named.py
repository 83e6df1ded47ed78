"""How a plain function becomes a named task."""

from collections import Counter
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run
from prefect.utilities.annotations import quote

from tqperf.tasks.redacting import redacting_errors

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


# By flow run, so that a temporary server can be kept until it has stored them all.
ended_tasks: Counter[str] = Counter()


class _Interruptible(Task[Parameters, Result]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            # Unquoted, Prefect would search every value inside an argument for futures.
            result = super().__call__(*map(quote, args), **kwargs)
        except Exception as error:
            # An interrupt that arrives while Prefect is creating the task run comes out as an error of Prefect's own.
            cause = error.__context__
            while isinstance(cause, Exception):
                cause = cause.__context__
            if isinstance(cause, KeyboardInterrupt | TerminationSignal):
                raise cause from None
            ended_tasks[flow_run.id] += 1
            raise
        ended_tasks[flow_run.id] += 1
        return result


def named_task(
    name: str, run_name: str | None = None
) -> Callable[[Callable[Parameters, Result]], Task[Parameters, Result]]:
    """A cached or retried task would report a measurement that was not made, whatever Prefect's settings say.

    `run_name` may name the function's parameters, as in `str.format`.
    """

    def decorate(function: Callable[Parameters, Result]) -> Task[Parameters, Result]:
        return _Interruptible(
            redacting_errors(function),
            name=name,
            task_run_name=run_name or name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=0,
        )

    return decorate
