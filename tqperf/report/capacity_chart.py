"""The chart of one variant under a rising load: throughput with its knee, latency, and how busy each server is."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from tqperf.probe.stages import role_of
from tqperf.report.capacity import limit_text, workers
from tqperf.report.render.figures import INK, MUTED, SERIES, SLOWER, chart, label, plain_log_axis, titled, to_png
from tqperf.stats.summary import grouped
from tqperf.verdicts.explaining.capacity import Capacity
from tqperf.verdicts.explaining.load import LoadCurve

_MOST_TICKS = 9


def load_chart(curve: LoadCurve, servers: Sequence[Capacity], name: str) -> bytes:
    """`servers` are those of the curve's variant and scenario, if their capacity is known."""
    title = f"{label(name, 40)}: {label(curve.variant, 30)} at {label(curve.scenario, 30)}, against {curve.over}"
    lines = ["Every load kept up." if curve.knee is None else limit_text(curve)]
    with chart(11, 4.2) as figure:
        panels = titled(figure, title, lines).subplots(1, 3 if servers else 2)
        _draw_throughput(panels[0], curve)
        _draw_latency(panels[1], curve)
        for axes in panels[:2]:
            _along_the_load(axes, curve)
        if servers:
            _draw_servers(panels[2], servers)
        return to_png(figure)


def _draw_throughput(axes: Axes, curve: LoadCurve) -> None:
    loads, rates = [point.load for point in curve.points], [point.per_s for point in curve.points]
    ideal = "offered" if curve.paced else "in proportion"
    axes.plot(loads, [point.ideal_per_s for point in curve.points], ":", color=MUTED, label=ideal)
    axes.plot(loads, rates, "o-", color=SERIES[0], label="reached")
    axes.set(title=f"Measured: {curve.unit} a second", ylim=(0, 1.4 * max(rates)))
    if curve.knee is not None:
        axes.hlines(max(rates), curve.knee, loads[-1], color=MUTED, linestyle=":")
        axes.plot(curve.knee, max(rates), "D", color=SLOWER, label=f"knee at {workers(curve.knee)}")
    axes.legend(loc="upper left")


def _draw_latency(axes: Axes, curve: LoadCurve) -> None:
    for rank, colour in (("p99", SERIES[3]), ("p90", SERIES[1]), ("p50", SERIES[0])):
        if known := [point for point in curve.points if rank in point.latency_s]:
            times = [point.latency_s[rank] * 1e3 for point in known]
            axes.plot([point.load for point in known], times, "o-", color=colour, label=rank)
    axes.set(title=f"Measured: {label(curve.op, 30)}, ms", ylim=(0, None))
    axes.legend(loc="upper left")


def _along_the_load(axes: Axes, curve: LoadCurve) -> None:
    if curve.knee is not None:
        axes.axvline(curve.knee, color=SLOWER, linewidth=0.8)
    if len(curve.points) <= _MOST_TICKS:
        axes.set_xticks([point.load for point in curve.points])
    axes.set(xlabel=curve.over, xlim=(0, None))
    axes.grid()


def _draw_servers(axes: Axes, servers: Sequence[Capacity]) -> None:
    """The busiest of each role. A dashed line is extrapolated."""
    busiest = [own[0] for own in grouped(servers, lambda each: role_of(each.process)).values()]
    for each, colour in zip(busiest, SERIES[2:], strict=False):
        shares = {count: 100 * seconds / each.step_s for count, seconds in each.busy_by_workers_s.items()}
        text = f"{role_of(each.process)}: {workers(each.saturates_at_workers)}"
        axes.loglog(list(shares), list(shares.values()), "o-", color=colour, label=text, markersize=4)
        if each.extrapolated:
            last = each.measured_workers
            axes.plot([last, each.saturates_at_workers], [shares[last], 100], "--", color=colour)
        axes.plot(each.saturates_at_workers, 100, "D", color=colour, markerfacecolor="white")
    axes.axhline(100, color=INK, linewidth=0.8, zorder=1)
    axes.set(title="Servers, % busy (dashed: extrapolated)", xlabel=f"workers, at {servers[0].pace:.3g} a second each")
    for axis in (axes.xaxis, axes.yaxis):
        plain_log_axis(axis)
    axes.legend(title="saturates at", loc="lower right")
    axes.grid()
