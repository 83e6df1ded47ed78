"""Runs a job behind a progress bar, while everything else that the process prints goes to the run's log."""

import contextlib
import re
import signal
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from tqperf.bench.progress import Follower, followed_by
from tqperf.cluster.capture import OutputCapture
from tqperf.errors import MeasurementError, StoreError, TqperfError
from tqperf.redaction import redact_text

if TYPE_CHECKING:
    from tqperf.bench.job import Job
    from tqperf.results.run import Manifest, Run


class Watcher(Follower):
    def __init__(self, capture: OutputCapture) -> None:
        self._capture = capture
        self._printed: set[str] = set()
        self.bar = Progress(
            TimeElapsedColumn(),
            BarColumn(20),
            TextColumn("{task.fields[count]} {task.description}", markup=False),
            console=Console(file=capture.terminal, markup=False, highlight=False, emoji=False),
            # Drawing takes CPU time from the measurement.
            refresh_per_second=1,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not capture.terminal.isatty(),
        )
        self._task = self.bar.add_task("", total=None, count="")

    def doing(self, activity: str, done: int = 0, total: int | None = None, unit: str = "iterations") -> None:
        activity = redact_text(activity)
        count = f"{done}/{total} {unit}:" if total else ""
        self.bar.update(self._task, description=activity, completed=done, total=total, count=count)
        # In a log file, one line for each variant and scale of the first round, and one for each later round.
        line = activity.split(", warm-up")[0].split(", iteration")[0]
        line = re.sub(r".*, round (?!1$)(\d+)$", r"Round \1", line)
        if self.bar.disable and line not in self._printed:
            self._printed.add(line)
            print(f"{count} {line}".lstrip(), file=self._capture.terminal)

    def begun(self, manifest: "Manifest") -> None:
        self._printed.clear()

    def say(self, line: str) -> None:
        self.bar.console.print(redact_text(line), soft_wrap=True)

    def output(self) -> str:
        return self._capture.drain()


@contextlib.contextmanager
def watching() -> Iterator[Watcher]:
    """Inside, SIGTERM and a closed terminal unwind like Ctrl-C."""
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        watcher = Watcher(stack.enter_context(OutputCapture()))
        if not watcher.bar.disable:
            stack.enter_context(watcher.bar)
        with followed_by(watcher):
            yield watcher


def run_flow(job: "Job", **parameters: Any) -> "Run":
    """Run `job` in its flow, and return its result even if it failed or was interrupted.

    `parameters` are those from which the flow would make the same job.
    """

    from tqperf.bench.nights import is_night, store_refusal

    def conduct(watcher: Watcher) -> None:
        with contextlib.ExitStack() as stack:
            try:
                job.lock_host()
                # A refusal should not wait for Prefect, and an embedded Ray can start while Prefect loads. But
                # nobody waits for a night, whose refusal the flow announces.
                prepare = job.lock_host if is_night(job) else job.prepare
                if not job.ray_address:
                    prepare()
                watcher.doing("Starting Prefect")
                from tqperf.flows.hosting.server import prefect_server

                stack.enter_context(prefect_server(meanwhile=prepare))
            except TqperfError as error:
                with contextlib.suppress(StoreError):
                    if is_night(job, error):
                        store_refusal(job.store, asdict(job.suite), error)
                raise
            from tqperf.flows.measuring import using_job

            with using_job(job):
                _flow(job.kind)(**parameters)

    return _watched(job, conduct)


def run_job(job: "Job") -> "Run":
    """As `run_flow`, without Prefect."""

    def conduct(_: Watcher) -> None:
        with job:
            job.run()

    return _watched(job, conduct)


def _flow(kind: str) -> Callable[..., object]:
    if kind == "replay":
        from tqperf.flows.replay import replay

        return replay
    from tqperf.flows.breakdown import breakdown

    return breakdown


def _watched(job: "Job", conduct: Callable[[Watcher], None]) -> "Run":
    with watching() as watcher, contextlib.closing(job):
        try:
            conduct(watcher)
        except BaseException as error:
            # Prefect turns SIGTERM and cancellation into exceptions of its own, outside Exception.
            if isinstance(error, Exception) and not (isinstance(error, MeasurementError) and job.result):
                raise
    if job.result is None:
        raise MeasurementError("The run was interrupted before anything was measured.")
    return job.result
