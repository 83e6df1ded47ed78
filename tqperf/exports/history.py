"""The history as one row for each point."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from tqperf.results.schema import StoredTable
from tqperf.verdicts.changes import Check
from tqperf.verdicts.history.series import COUNTS

CELL = ("variant", "scale", "payload", "op")
_OF_A_CALL = ("s", "×", *COUNTS)  # units


@dataclass(frozen=True, kw_only=True)
class Point:
    series: str
    series_id: str
    suite: str
    variant: str | None = None  # a serving sweep's point has no cell
    scale: str | None = None
    payload: str | None = None
    op: str | None = None
    at: datetime
    run_id: str
    version: str | None
    commit: str | None
    value: float
    unit: str
    stages_s: dict[str, float]  # only of a call's time, to which they add up
    change: str | None  # the state of a change that begins here
    regressed: bool  # it lies in a confirmed regression that is still open


HISTORY = StoredTable("history", Point)


def points(check: Check) -> Iterator[Point]:
    for trend in check.trends:
        changes = {change.first.index: change.state for change in trend.changes}
        confirmed = [index for index, state in changes.items() if state == "confirmed"]
        for point in trend.series.points:
            reading = point.reading
            assert point.run, "a stored history has a run for every point"
            # A soak's series is of a variant's processes, and of no single call.
            cell = reading.cell if reading.unit in _OF_A_CALL else reading.cell[:1]
            yield Point(
                series=trend.series.name,
                series_id=trend.series.id,
                suite=point.run.name,
                **dict(zip(CELL, cell, strict=False)),
                at=datetime.fromtimestamp(point.order, UTC),
                run_id=point.run.run_id,
                version=reading.version,
                commit=reading.commit,
                value=reading.value,
                unit=reading.unit,
                stages_s=reading.stages() if reading.unit == "s" else {},
                change=changes.get(point.index),
                regressed=any(point.index >= index for index in confirmed),
            )
