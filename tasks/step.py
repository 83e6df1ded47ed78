"""How a step becomes a task."""

import functools
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.exceptions import TerminationSignal
from prefect.runtime import flow_run

from tqperf.tasks.redacting import redacting_errors

if TYPE_CHECKING:
    from tqperf.bench.scenario import JobStep

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


# By flow run, so that a temporary server can be kept until it has stored them all.
ended_tasks: Counter[str] = Counter()


class _Interruptible(Task[Parameters, Result]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            result = super().__call__(*args, **kwargs)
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


def step(name: str, run_name: str | None = None) -> Callable[[Callable[Parameters, Result]], Task[Parameters, Result]]:
    """A cached or retried task would report a measurement that was not made, whatever Prefect's settings say."""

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


def as_task(job_step: "JobStep") -> Any:
    """Perform a step of a job. The work and its timing happen in the Ray actors, so a task adds nothing to a time."""
    return _task(job_step.name)(job_step.action, job_step.title or job_step.name)


@functools.cache
def _task(name: str) -> Task[[Callable[[], Any], str], Any]:
    def perform(action: Callable[[], Any], title: str) -> Any:
        return action()

    perform.__qualname__ = name  # Prefect tells tasks apart by this
    return step(name, "{title}")(perform)
