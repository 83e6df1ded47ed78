"""What grows over a profiled job, as parts of a report."""

from collections.abc import Sequence

from tqperf.errors import some_of
from tqperf.profiling.growth import LIVE_BYTES, LIVE_KEYS, SECOND, STEP, JobDrift
from tqperf.profiling.live import Live, UnclearedPartition
from tqperf.profiling.report import at_site, cut_table
from tqperf.report import words
from tqperf.report.drifts import NAMES, amount_of
from tqperf.report.render.blocks import Block, Bullets, Chart, Line, Phrase, Section, Table
from tqperf.stats.summary import grouped
from tqperf.stats.trend import FLAT, GROWING, INCONCLUSIVE
from tqperf.units import format_bytes
from tqperf.verdicts.drifts import MEMORY, TIME

_NAMES = {LIVE_KEYS: "live keys", LIVE_BYTES: "live bytes", TIME: NAMES[TIME]} | NAMES
_LONG_JOB = {STEP: (1000, "1,000 steps"), SECOND: (3600, "an hour")}
_MOST_PARTITIONS = 3
_MOST_TOLD = 2  # of each metric
_METHOD = (
    "Levels are medians of the first and last tenth. Rates are of the later two thirds, with 95% intervals. A call "
    "also slows when its payload grows or its host gets busier, and a process's memory is its program's too."
)


def growth_answer(
    drifts: Sequence[JobDrift], uncleared: Sequence[UnclearedPartition], live: Live | None
) -> list[Block]:
    by_site = grouped(uncleared, lambda each: (each.call, each.site)).values()
    largest = sorted(by_site, key=lambda group: -sum(each.bytes or 0 for each in group))
    lines: list[Line] = [_never_cleared(group, live) for group in largest[:_MOST_PARTITIONS]]
    untold = len(largest[_MOST_PARTITIONS:])
    for metric in _NAMES:
        growing = _fastest_first([each for each in drifts if each.is_growing and each.metric == metric])
        lines += map(_grows, growing[:_MOST_TOLD])
        untold += len(growing[_MOST_TOLD:])
    if untold:
        lines.append(f"And {untold:,} more, which the JSON lists.")
    return [Section("What grows", [Bullets(lines)])] if lines else []


def growth_section(drifts: Sequence[JobDrift], live: Live | None, verbose: bool) -> Section:
    """A short job settles nothing, and gets no table to say so in each row."""
    blocks: list[Block] = [Chart("growth", "Calls' times, live keys and bytes, and each process over the job")]
    if live:
        blocks.append(
            f"TransferQueue held at most {words.count(live.most_keys, 'key')} and {_held(live.most_bytes, live)}, "
            f"and at the end {words.count(live.keys, 'key')} and {_held(live.bytes, live)}."
        )
    if drifts:
        counts = {name: sum(each.verdict == name for each in drifts) for name in (GROWING, FLAT, INCONCLUSIVE)}
        verdicts = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
        blocks.append(f"Over {words.count(max(each.iterations for each in drifts), drifts[0].per)}: {verdicts}.")
        blocks.append(_drifts_table([each for each in drifts if verbose or each.is_growing], verbose))
    return Section("Growth over the job", blocks)


def subject(drift: JobDrift) -> str:
    if drift.call:
        return drift.call + at_site(drift.site)
    return f"{drift.actor} ({drift.process})" if drift.actor else drift.process or ""


def _never_cleared(group: Sequence[UnclearedPartition], live: Live | None) -> Line:
    first, fields = group[0], list(dict.fromkeys(name for each in group for name in each.fields))
    place = f"that {first.call}{at_site(first.site)} writes"
    if len(group) > 1:
        finding, text = f"{len(group):,} partitions {place} are never cleared.", " They hold "
    else:
        finding, text = f"The partition {place} is never cleared.", " It holds "
    if live:
        size = _held(sum(each.bytes or 0 for each in group), live)
        text += f"{words.count(sum(each.keys or 0 for each in group), 'key')} and {size}, with "
    text += f"the field{'s' if len(fields) > 1 else ''} {some_of(fields, 3)}." if fields else "tags alone."
    if len(group) == 1:
        text += f" The CRC-32 of its name is {first.partition}."
    return Phrase(finding, "warning"), text


def _held(size: int, live: Live) -> str:
    return f"at least {format_bytes(size)}" if live.unsized else format_bytes(size)


def _grows(drift: JobDrift) -> str:
    rate, (far, span) = drift.per_iteration or 0, _LONG_JOB[drift.per]
    each = f"{amount_of(drift.metric, rate)} a {drift.per}"
    if drift.metric == TIME:
        first, last = (amount_of(TIME, value) for value in (drift.level, drift.last))
        return (
            f"{subject(drift)} slows by {each}: from {first} to {last} in {words.count(drift.iterations, drift.per)}."
        )
    owner = ""
    if drift.process:
        owner = f" of {subject(drift)}" if ":" in drift.process else f" of the {drift.process}"
    verb = "grows" if drift.metric == MEMORY else "grow"
    return f"The {_NAMES[drift.metric]}{owner} {verb} by {each}, {amount_of(drift.metric, rate * far)} in {span}."


def _drifts_table(drifts: Sequence[JobDrift], verbose: bool) -> Table:
    rows: list[dict[str, str | None]] = [
        {
            "What": _NAMES[each.metric],
            "Of": subject(each),
            "Verdict": each.verdict,
            "At first": amount_of(each.metric, each.level),
            "At last": amount_of(each.metric, each.last),
            f"A {each.per}": None if each.per_iteration is None else amount_of(each.metric, each.per_iteration),
            "Interval": each.interval and " to ".join(amount_of(each.metric, end) for end in each.interval),
        }
        for metric in _NAMES
        for each in _fastest_first([each for each in drifts if each.metric == metric])
    ]
    return cut_table("Rates of growth", rows, 3, verbose, [_METHOD])


def _fastest_first(drifts: Sequence[JobDrift]) -> list[JobDrift]:
    return sorted(drifts, key=lambda each: -(each.per_iteration or 0))
