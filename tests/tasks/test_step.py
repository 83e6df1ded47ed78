import pytest
from prefect import flow

from tqperf.tasks.step import step


@pytest.mark.cluster
def test_an_interrupt_while_prefect_creates_the_task_run_stays_an_interrupt(on_prefect, monkeypatch):
    def interrupted(*arguments, **options):
        raise KeyboardInterrupt

    @flow
    def measuring():
        monkeypatch.setattr("prefect.task_engine._create_task_run_locally", interrupted)
        try:
            step("PUT")(lambda: None)()
        except KeyboardInterrupt:
            return "interrupted"

    assert measuring() == "interrupted"
