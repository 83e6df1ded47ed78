from dataclasses import dataclass

import pytest
from prefect import flow
from prefect.runtime import task_run

from tqperf.tasks.named import named_task


@pytest.mark.cluster
def test_an_interrupt_while_prefect_creates_the_task_run_stays_an_interrupt(on_prefect, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    @flow
    def measuring():
        monkeypatch.setattr("prefect.task_engine._create_task_run_locally", interrupted)
        try:
            named_task("PUT")(lambda: None)()
        except KeyboardInterrupt:
            return "interrupted"

    assert measuring() == "interrupted"


@pytest.mark.cluster
def test_prefect_does_not_search_a_tasks_arguments(on_prefect):
    @dataclass
    class Workload:
        scale: str
        calls: list

        def __getattribute__(self, name):
            read.add(name)
            return super().__getattribute__(name)

    read = set()
    task = named_task("take turns", "at {work.scale}")(lambda work: task_run.name)
    assert flow(lambda: task(Workload("tiny", [])))() == "at tiny"
    assert "calls" not in read
