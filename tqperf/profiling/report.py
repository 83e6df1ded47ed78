"""A profile's calls, as parts of a report."""

from collections.abc import Sequence
from pathlib import PurePath

from tqperf.errors import some_of
from tqperf.probe import stages
from tqperf.profiling.summary import Caller, CallTotals, InFlight, OpenCall, most_starved
from tqperf.report import words
from tqperf.report.render.blocks import Line, Phrase, Table
from tqperf.stats.summary import grouped
from tqperf.units import format_bytes, format_seconds
from tqperf.verdicts.explaining.findings import LONG_QUEUE, behind_text

_MOST_ROWS = 20
_MOST_QUEUES = 2
_LONG_STARVING = 0.05  # of the job


def headline(overall: InFlight, calls: Sequence[CallTotals], job_time_s: float) -> str:
    share = f", {words.percent(overall.busy_s / job_time_s)} of the job" if job_time_s else ""
    text = f"A call to TransferQueue was in flight for {format_seconds(overall.busy_s)}{share}"
    if overall.most_in_flight > 1:
        text += f": {overall.mean_in_flight:,.1f} at once on average, and at most {overall.most_in_flight:,}"
    if not calls or not calls[0].stages_s:
        return f"{text}."
    first = calls[0]
    return (
        f"{text}. Of the finished calls, {first.call}{at_site(first.site)} leads with {format_seconds(first.busy_s)}, "
        f"and its largest stage is {largest_stage(first)}."
    )


def starved_lines(callers: Sequence[Caller], calls: Sequence[CallTotals], job_time_s: float) -> list[Line]:
    most = most_starved(callers)
    if most is None or not most.starved_s or most.starved_s < _LONG_STARVING * job_time_s:
        return []
    poll, starved = max(calls, key=lambda each: each.starved_s or 0), [each for each in callers if each.starved_s]
    share = words.percent(most.starved_s / job_time_s)
    text = f" {most.name} starved for {format_seconds(most.starved_s)}, {share} of the job"
    if len(starved) > 1:
        in_all = format_seconds(sum(each.starved_s or 0 for each in starved))
        text += f", and {len(starved):,} processes for {in_all} in all"
    text += f". {poll.empty or 0:,} of {poll.count:,} replies to {poll.call}{at_site(poll.site)} were empty."
    return [(Phrase("The job waits for its producer.", "strong"), text)]


def largest_stage(totals: CallTotals) -> str | None:
    stage = max(totals.stages_s, key=totals.stages_s.__getitem__, default=None)
    return stage and f"{stage} ({words.percent(totals.stages_s[stage] / totals.time_sum_s)})"


def moved(totals: CallTotals) -> str | None:
    if totals.bytes is None:
        return "unknown"
    if not stages.moves_payload(totals.op):
        return None
    return "at least " * bool(totals.unsized_calls) + format_bytes(totals.bytes)


def calls_table(calls: Sequence[CallTotals], verbose: bool) -> Table:
    rows = [
        {
            "Call": each.call,
            "Site": _site(each.site, verbose),
            "Kind": words.operation(each.op),
            "Count": f"{each.count:,}",
            "Failed": f"{each.failed:,}" if each.failed else None,
            "Empty": f"{each.empty:,}" if each.empty else None,
            "Starved": words.seconds(each.starved_s or None),
            "Bytes": moved(each),
            "In flight": words.seconds(each.busy_s),
            "At most": f"{each.most_in_flight:,}",
            "p50": words.seconds(each.p50_s),
            "p99": words.seconds(each.p99_s),
            "Largest stage": largest_stage(each),
        }
        for each in calls
    ]
    note = "In flight is the time with any of a row's calls under way. Rows can overlap."
    return cut_table("Calls by site", rows, 3, verbose, [note])


def inside_table(calls: Sequence[CallTotals], verbose: bool) -> Table:
    stages = [(seconds, each, stage) for each in calls for stage, seconds in each.stages_s.items()]
    rows = [
        {
            "Call": each.call,
            "Site": _site(each.site, verbose),
            "Stage": stage,
            "Parts": words.parts(each.inside_s[stage]),
            "A call": words.seconds(seconds / each.count),
        }
        for seconds, each, stage in sorted(stages, key=lambda entry: -entry[0])
        if stage in each.inside_s and seconds >= each.time_sum_s / 10
    ]
    return cut_table("Inside the stages that wait for a server", rows, 4, verbose)


def queue_lines(calls: Sequence[CallTotals]) -> list[str]:
    queued = [each for each in calls if each.behind_s and sum(each.behind_s.values()) >= LONG_QUEUE * each.time_sum_s]
    return [
        f"{each.call}{at_site(each.site)} spent {words.percent(sum(each.behind_s.values()) / each.time_sum_s)} of its "
        f"time behind other requests, most of all behind {behind_text(each.behind_s)}, which serves one at a time."
        for each in sorted(queued, key=lambda each: -sum(each.behind_s.values()))[:_MOST_QUEUES]
    ]


def callers_table(callers: Sequence[Caller], verbose: bool) -> Table:
    rows = [
        {
            "Process": each.process,
            "Actor": each.actor,
            "Calls": f"{each.count:,}",
            "In flight": words.seconds(each.busy_s),
            "Starved": words.seconds(each.starved_s or None),
            "Mean at once": f"{each.mean_in_flight:,.1f}",
            "At most": f"{each.most_in_flight:,}",
        }
        for each in callers
    ]
    return cut_table("Calls by process", rows, 2, verbose)


def open_table(open_calls: Sequence[OpenCall], verbose: bool) -> Table:
    """When a server stops, dozens of calls hang alike, and share a row."""
    alike = grouped(open_calls, lambda each: (each.call, each.site, each.stage, each.function))
    rows = [
        {
            "Call": call,
            "Site": _site(site, verbose),
            "Stage": stage,
            "In": function.rpartition(".")[2],
            "Process": some_of(list(dict.fromkeys(each.actor or each.process for each in group))),
            "Count": f"{len(group):,}",
            "Oldest": format_seconds(max(each.age_s for each in group)),
        }
        for (call, site, stage, function), group in alike.items()
    ]
    return cut_table("Open calls", rows, 5, verbose, ["An age is as of the last report of the call's process."])


def open_line(open_calls: Sequence[OpenCall]) -> Line:
    oldest = open_calls[0]
    return (
        Phrase(f"{words.count(len(open_calls), 'call')} had not returned.", "bad"),
        f" The oldest, {oldest.call}{at_site(oldest.site)}, was open for {format_seconds(oldest.age_s)}, "
        f"last in {oldest.stage}.",
    )


def _site(site: str | None, whole: bool = False) -> str | None:
    return site if site is None or whole else PurePath(site).name


def at_site(site: str | None) -> str:
    return f" at {_site(site)}" if site else ""


def cut_table(
    title: str, rows: Sequence[dict[str, str | None]], text_columns: int, verbose: bool, notes: Sequence[Line] = ()
) -> Table:
    shown = rows if verbose else rows[:_MOST_ROWS]
    cut = f", the first {len(shown)} of {len(rows):,} (--verbose shows all)" * (len(shown) < len(rows))
    return Table.of(title + cut, shown, text_columns, notes)
