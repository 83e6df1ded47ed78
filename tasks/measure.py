"""The steps of one iteration. The work and its timing happen in the Ray actors."""

from tqperf.bench.cycle import Cycle
from tqperf.bench.job import Job
from tqperf.bench.parse import Parsed, parse
from tqperf.tasks.step import step


@step("data prep", "prepare {cycle.label}")
def prepare_data(cycle: Cycle) -> None:
    cycle.prepare()


@step("PUT", "PUT {cycle.label}")
def put(cycle: Cycle) -> None:
    cycle.put()


@step("list", "list {cycle.label}")
def list_keys(cycle: Cycle) -> None:
    cycle.list()


@step("GET", "GET {cycle.label}")
def get(cycle: Cycle) -> None:
    cycle.get()


@step("clear", "clear {cycle.label}")
def clear(cycle: Cycle) -> None:
    cycle.clear()


@step("parse", "parse {cycle.label}")
def parse_spans(cycle: Cycle) -> Parsed:
    return parse(cycle)


@step("store", "store {parsed.label}")
def store(job: Job, parsed: Parsed) -> None:
    job.store(parsed)
