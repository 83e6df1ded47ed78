"""How many workers the servers can serve, and what a sweep of the load showed, in words and tables."""

from collections.abc import Sequence

from tqperf.probe.stages import MASTER, role_of
from tqperf.report import words
from tqperf.report.render.blocks import Block, Chart, Phrase, Section, Table
from tqperf.stats.summary import grouped
from tqperf.units import format_seconds
from tqperf.verdicts.assessment import Assessment
from tqperf.verdicts.explaining.capacity import Capacity
from tqperf.verdicts.explaining.load import CLIENTS, HOST, LoadCurve

_UNIT = "storage unit"
_BUSY = (
    "Busy is measured: the time for which a step's requests keep the server, less its waits for a core. "
    "It saturates where that is as long as the workers take to make the step."
)
_SPREAD = "The requests are taken to be spread evenly over the step. Bursts queue sooner."
_OF_THE_MASTER = "The master's time is CPU time, held against one core. It has several threads, so it may serve more."
_THROUGHPUT = "A step lasts while any call is in flight, or as long as the workers' pace gives it if that is longer."


def capacity_answer(assessment: Assessment) -> list[Block]:
    """For each variant, which server gives out first. Then what that assumes, and what of it was measured."""
    groups, curves = by_variant(assessment.capacity).values(), assessment.load
    named = len({each.scenario for each in assessment.capacity} | {each.scenario for each in curves}) > 1
    answer: list[Block] = [
        (Phrase(f"{_name(servers[0], named)}: {saturation(servers[0])}.", "strong"), _what_would_help(servers))
        for servers in groups
    ]
    if groups:
        answer.append(assumption([servers[0] for servers in groups]))
    return answer + [f"Measured, {_name(curve, named)}: {_knee(curve)}" for curve in curves]


def saturation(first: Capacity) -> str:
    """Without its full stop."""
    subject = f"the {_UNIT}s saturate" if role_of(first.process) == _UNIT else f"the {first.process} saturates"
    request = f", most of all in {first.request}" if first.request else ""
    return f"{subject} first, at about {workers(first.saturates_at_workers)} workers{request}"


def assumption(firsts: Sequence[Capacity]) -> str:
    first = firsts[0]
    text = (
        f"That assumes {first.pace:.3g} trajectories a second from each worker: set job.pace to yours, or to a profile."
    )
    if any(each.extrapolated for each in firsts):
        text += f" It is extrapolated from the servers' own time with {_up_to(first)}."
    return text


def workers(count: float) -> str:
    """Two digits are all that such a figure has."""
    return f"{float(f'{count:.2g}'):,g}" if count < 1e6 else "over 1,000,000"


def capacity_section(assessment: Assessment) -> Section:
    blocks: list[Block] = [
        Chart("load", "Throughput, latency and the servers' time against the load"),
        _servers_table(assessment.capacity),
        *map(_curve_table, assessment.load),
    ]
    return Section("Capacity", blocks if assessment.capacity or assessment.load else [])


def limit_text(curve: LoadCurve) -> str:
    """What was busy beyond the knee."""
    if curve.limit is None:
        return "No process was busy throughout, so the calls wait for each other or for the network."
    busy = f"{min(curve.points[-1].busy[curve.limit], 1):.0%} busy"
    if curve.limit == HOST:
        return f"The host's cores were the limit ({busy}), and no server was."
    if curve.limit == CLIENTS:
        return f"The clients were the limit ({curve.points[-1].busy[CLIENTS]:.1f} cores busy), and no server was."
    return f"The {curve.limit} was the limit ({busy})."


def by_variant(found: Sequence[Capacity]) -> dict[tuple[str, str], list[Capacity]]:
    return grouped(found, lambda each: (each.variant, each.scenario))


def _name(of: Capacity | LoadCurve, with_scenario: bool) -> str:
    return f"{of.variant} at {of.scenario}" if with_scenario else of.variant


def _up_to(found: Capacity) -> str:
    most = words.count(found.measured_workers, "worker")
    return f"up to {most}" if len(found.busy_by_workers_s) > 1 else most


def _what_would_help(servers: Sequence[Capacity]) -> str:
    first, text = servers[0], ""
    if first.headroom is not None:
        size = f"your {workers(first.saturates_at_workers / first.headroom)}"
        text = f" That is {first.headroom:.1f} times {size}." if first.headroom >= 1 else f" It cannot serve {size}."
    others = [each for each in servers if role_of(each.process) != role_of(first.process)]
    if role_of(first.process) == _UNIT and others:
        until = f"until the {others[0].process} saturates at about {workers(others[0].saturates_at_workers)}"
        return f"{text} More storage units would help, {until}."
    if units := [each for each in others if role_of(each.process) == _UNIT]:
        return f"{text} More storage units would not help: these serve about {workers(units[0].saturates_at_workers)}."
    return text


def _knee(curve: LoadCurve) -> str:
    last, most = curve.points[-1], max(point.per_s for point in curve.points)
    rate = f"{words.spelled(round(most), curve.unit)} a second"
    if curve.knee is None:
        return f"throughput keeps up with all {last.load:,} {curve.over}, at {rate}."
    return f"throughput reaches {rate}, with the knee at {workers(curve.knee)} {curve.over}. {limit_text(curve)}"


def _servers_table(found: Sequence[Capacity]) -> Table:
    named = len({each.scenario for each in found}) > 1
    rows = [
        {
            "Variant": _name(each, named),
            "Server": each.process,
            "Most in": each.request and f"{each.request}, {each.request_share:.0%}",
            "Busy": f"{format_seconds(each.busy_s)} at {each.measured_workers}",
            "Saturates at": workers(each.saturates_at_workers) + ("*" if each.extrapolated else ""),
            "Interval": each.interval and " to ".join(map(workers, each.interval)),
            "Power": words.known("{:.1f}".format, each.exponent),
            "Headroom": words.known("{:.1f}×".format, each.headroom),
        }
        for each in found
    ]
    notes = [_BUSY, _SPREAD]
    if any(each.extrapolated for each in found):
        notes.append("* is extrapolated. An interval has how the rounds differ, and no error of extrapolating.")
    if any(each.process == MASTER for each in found):
        notes.append(_OF_THE_MASTER)
    return Table.of("Workers that each server can serve", rows, 3, notes)


def _curve_table(curve: LoadCurve) -> Table:
    rows = [
        {
            curve.over.capitalize(): f"{point.load:,}",
            f"{curve.unit.capitalize()}/s": f"{point.per_s:,.1f}",
            "Offered" if curve.paced else "In proportion": f"{point.ideal_per_s:,.1f}",
            **{name: words.seconds(point.latency_s.get(name)) for name in ("p50", "p99")},
            "Busiest server": words.percent(
                max((share for name, share in point.busy.items() if name not in (CLIENTS, HOST)), default=None)
            ),
            "Clients' cores": words.known("{:.2f}".format, point.busy.get(CLIENTS)),
            "Host": words.percent(point.busy.get(HOST)),
        }
        for point in curve.points
    ]
    notes = [f"{_THROUGHPUT} The percentiles are of {curve.op}."]
    return Table.of(f"Measured: {curve.variant} at {curve.scenario}", rows, 1, notes)
