"""The few places where a job loses most time, in plain words."""

from collections.abc import Collection, Iterator, Mapping

from tqperf.traces.layers import Layering
from tqperf.traces.result import Bottleneck, Totals
from tqperf.traces.views import SHARE_THRESHOLDS
from tqperf.units import format_bytes, format_seconds

MOST_LISTED = 5
SEVERITIES = ("none", "trivial", "low", "medium", "high", "critical")
_SMALL_TRANSFER = 64 * 2**10
_UNEVEN = 2.0
_NEARLY_ALL = 0.9
_NEGLIGIBLE = 0.01


def rank(
    layers: Mapping[str, Totals], layering: Layering, within: Collection[tuple[str, str]], job_time_s: float
) -> list[Bottleneck]:
    """Ranked by the time that one thread lost, since only that can be compared with the job's time.

    `within` holds each pair (a, b) for which all of layer a's events are also layer b's.
    """
    trails = {name: _trail(name, layers, layering) for name in layers if layering.scored(layering.series_of(name))}
    # A layer that explains another's time is named in that one's finding, and so is one that only repeats it.
    below = {name for trail in trails.values() for name in trail[1:]}
    told = set(below)
    for name in reversed(trails):
        repeats = (other for other in trails if other != name and (other, name) in within and other not in told - below)
        if any(layers[other].time_sum_s >= _NEARLY_ALL * layers[name].time_sum_s for other in repeats):
            told.add(name)
    found = []
    for name, totals in layers.items():
        if name in trails and name not in told:
            found.append(_time_lost(trails[name], layers, job_time_s))
        # An asynchronous layer's overhead may be hidden, and with no child in the trace all time would be overhead.
        traced = any(child.name in layers for child in layering.preset.children(name))
        if totals.overhead_by_proc_s and traced and not totals.asynchronous:
            clause = "spends {} outside the layers below it"
            found.append(_finding(name, totals, "overhead", totals.overhead_by_proc_s, clause, [], job_time_s))
    found.sort(key=lambda each: -each.seconds)
    return [each for each in found[:MOST_LISTED] if each.seconds > _NEGLIGIBLE * found[0].seconds]


def _trail(name: str, layers: Mapping[str, Totals], layering: Layering) -> list[str]:
    """The layer, and then each child in turn that holds most of its parent's time."""
    children = [child.name for child in layering.preset.children(name) if child.name in layers]
    heaviest = max(children, key=lambda child: _cost(layers[child]), default=None)
    if heaviest is None or _cost(layers[heaviest]) <= _cost(layers[name]) / 2:
        return [name]
    return [name, *_trail(heaviest, layers, layering)]


def _cost(totals: Totals) -> float:
    return totals.time_sum_s if totals.unoverlapped_s is None else totals.unoverlapped_s


def _time_lost(trail: list[str], layers: Mapping[str, Totals], job_time_s: float) -> Bottleneck:
    totals = layers[trail[0]]
    notes = [f"Most of it lies in {' > '.join(trail[1:])}."] if trail[1:] else []
    notes += _causes(trail[-1], layers[trail[-1]])
    if totals.unoverlapped_by_proc_s is None:
        return _finding(trail[0], totals, "time", totals.time_by_proc_s, "takes {}", notes, job_time_s)
    clause = "is not hidden by compute for {}"
    return _finding(trail[0], totals, "unoverlapped", totals.unoverlapped_by_proc_s, clause, notes, job_time_s)


def _finding(
    name: str, totals: Totals, kind: str, seconds: float, clause: str, notes: list[str], job_time_s: float
) -> Bottleneck:
    share = seconds / job_time_s if job_time_s else 0
    score = sum(share > threshold for threshold in SHARE_THRESHOLDS)
    who = " on the slowest thread" if totals.threads > 1 else ""
    # Nested or concurrent calls can add up to more than the job's time.
    portion = f"{_percent(share)} of the job" if share <= 1 else "more than the job's time, as its calls overlap"
    text = " ".join([f"{name} {clause.format(format_seconds(seconds))}{who}, {portion}.", *notes])
    return Bottleneck(
        layer=name, kind=kind, seconds=seconds, share=share, score=score, severity=SEVERITIES[score], text=text
    )


def _causes(layer: str, totals: Totals) -> Iterator[str]:
    # Among sub-metrics that hold most of the time, the smallest is the most telling: "open", not "metadata".
    leading = [
        (sub.time_sum_s, name) for name, sub in totals.sub_metrics.items() if sub.time_sum_s > totals.time_sum_s / 2
    ]
    if leading:
        seconds, name = min(leading, key=lambda pair: pair[0])
        yield f"{_percent(seconds / totals.time_sum_s)} of {layer}'s time is in {name} calls."
    moving = totals.sub_metrics.get("data")
    if moving and moving.time_sum_s > totals.time_sum_s / 2 and 0 < (moving.mean_transfer_bytes or 0) < _SMALL_TRANSFER:
        yield f"Transfers are small: {format_bytes(moving.mean_transfer_bytes or 0)} on average."
    mean = totals.time_sum_s / totals.threads
    if mean and (ratio := totals.time_by_proc_s / mean) >= _UNEVEN:
        yield f"The work is uneven: the busiest of {totals.threads:,} threads has {ratio:.1f} times the mean."


def _percent(share: float) -> str:
    return "under 1%" if share < 0.01 else f"{share:.0%}"
