"""How a measuring step becomes a task."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def step(name: str, run_name: str | None = None) -> Callable[[Callable[Parameters, Result]], Task[Parameters, Result]]:
    """A cached or retried task would report a measurement that was not made, whatever Prefect's settings say."""

    def decorate(function: Callable[Parameters, Result]) -> Task[Parameters, Result]:
        return task(name=name, task_run_name=run_name or name, cache_policy=NO_CACHE, persist_result=False, retries=0)(
            function
        )

    return decorate
