"""A load trace and its replay as reports and as JSON, whose keys are a promise to scripts."""

import dataclasses
from typing import Any

from tqperf.replay.layouts import UNIT_NAMES
from tqperf.replay.rows import PARTS
from tqperf.replay.schedule import Description, Schedule
from tqperf.replay.shaping import Shaping
from tqperf.replay.stored import load_summary
from tqperf.replay.summary import ReplaySummary
from tqperf.report import words
from tqperf.report.document import outcome_json
from tqperf.report.render import html
from tqperf.report.render.blocks import Block, Chart, Document, Phrase, Section, Table
from tqperf.results.rows import Subject
from tqperf.results.run import Manifest, Run
from tqperf.results.store import Store
from tqperf.units import format_bytes, format_seconds
from tqperf.verdicts.explaining.findings import LONG_QUEUE, behind_text

_LARGEST_CAUSES = 6
_PART_LABELS = {
    "lateness": "Generator's lateness",
    "queue": "Waiting for a client",
    "handoff": "Hand-off through Ray",
    "injected": "Injected delay",
}
_FORMATS = {
    "steps": "a step table",
    "mooncake": "a Mooncake trace",
    "azure": "an Azure trace",
    "burstgpt": "a BurstGPT trace",
    "bailian": "a Qwen-Bailian trace",
    "vidur": "a Vidur trace",
    "columns": "an arrival trace",
}
_UNIT_BASES = {
    "option": "Its times are read in {}, as --time-unit says.",
    "name": "Its times are read in {}, as the name of their column says.",
    "format": "Its times are read in {}, the unit of that format.",
    "assumed": "It does not state its unit of time, so {} is assumed; --time-unit sets another.",
}


def schedule_report(schedule: Schedule) -> Document:
    return Document("Dry run", _trace_lines(schedule.description, schedule.shaping), warnings=schedule.warnings)


def schedule_json(schedule: Schedule) -> dict[str, Any]:
    settings = {"shaping": vars(schedule.shaping), "errors": [], "warnings": schedule.warnings}
    return {"status": "ok", **vars(schedule.description), **settings}


def replay_report(run: Run, summary: ReplaySummary) -> Document:
    shaping = Shaping.among(run.manifest.suite.get("shaping") or {})
    timeline: list[Block] = [
        Chart("timeline", "Offered and achieved rate, and latency, over time"),
        Section(f"Every {summary.interval_s:g} s", [_timeline_table(summary)], "detail"),
    ]
    slowest: list[Block] = [
        _slowest_table(summary, _LARGEST_CAUSES),
        Chart("slowest", "Where the slowest 1% spent their time"),
        Section("Every part and stage", [_slowest_table(summary)], "detail"),
    ]
    evidence: list[Block] = [
        Section("Over time", timeline),
        *([_latency_table(summary)] if summary.completed else []),
        Section("Where the slowest 1% spent their time", slowest),
        Section("What ran", [*_trace_lines(summary.schedule, shaping), f"{_what_ran(run.manifest)}."]),
    ]
    title = f"Replay of {run.manifest.name}{' (a generated trace)' * summary.schedule.generated}"
    return Document.of_run(run, title, _verdict(summary), evidence, run.outcome.warnings)


def replay_json(run: Run, summary: ReplaySummary) -> dict[str, Any]:
    """The keys of `tqperf replay`.

    - `requests`, `span_s`, `input_tokens`, `output_tokens`, `bytes`, `peak_per_s`, `skipped`, `size_capped`,
      `gaps_capped`, `shaping`: What is sent, over all laps and in replay time; also with `--dry-run`. Tokens are null
      where the trace has none.
    - `format`, `time_unit`, `time_unit_from`: `steps`, `mooncake`, `bailian`, `azure`, `burstgpt`, `vidur` or
      `columns`, and the unit, which is null for dates and steps.
    - `completed`, `failed`, `shed`, `unsent`: These add up to `requests`.
    - `offered_per_s`, `achieved_per_s`, `latency_s`, `parts_s`: The last two hold `p50`, `p90` and `p99`.
    - `timeline[]`, `interval_s`: Rates and latency in each interval. Latency counts where a request was due.
    - `slowest`, `typical`: Mean parts and stages of the slowest 1% and of the middle half, with `inside_s` and
      `behind_s`.
    """
    figures = dataclasses.asdict(dataclasses.replace(summary, observed=[]))
    return {
        **outcome_json(run),
        **vars(summary.schedule),
        **{key: run.manifest.suite.get(key) for key in ("shaping", "variant", "clients", "backlog", "observed")},
        **{key: value for key, value in figures.items() if key not in ("schedule", "observed", "errors", "warnings")},
    }


def replay_files(run: Run, summary: ReplaySummary) -> dict[str, bytes]:
    """The charts and the page, by name."""
    from tqperf.replay.charts import slowest_chart, timeline_chart

    document, charts = replay_report(run, summary), {}
    if summary.timeline:
        charts["timeline.png"] = timeline_chart(summary, document.title, _what_ran(run.manifest))
    if summary.slowest and summary.typical:
        charts["slowest.png"] = slowest_chart(summary.slowest, summary.typical, _cause)
    return charts | {html.PAGE: html.render(document, charts)}


def reopen(store: Store, run: Run, draw: bool) -> tuple[Document, dict[str, Any], dict[str, bytes]]:
    summary = load_summary(store, run.manifest)
    return replay_report(run, summary), replay_json(run, summary), replay_files(run, summary) if draw else {}


def _trace_lines(schedule: Description, shaping: Shaping) -> list[str]:
    """What is sent, and every setting that shaped it."""
    kind = _FORMATS.get(schedule.format, schedule.format) + " (generated, not measured)" * schedule.generated
    mean = f", {_per_second(schedule.offered_per_s)} on average" if schedule.offered_per_s else ""
    tokens = [
        f"{count:,} {side} tokens"
        for side, count in (("input", schedule.input_tokens), ("output", schedule.output_tokens))
        if count is not None
    ]
    amount = " and ".join(tokens) or f"{shaping.request_tokens:,} tokens a request"
    spacing = f"Poisson arrivals from seed {shaping.seed}" if shaping.poisson else "even arrivals"
    settings = [
        schedule.steps and f"{words.count(schedule.steps, 'step')} of {shaping.step_s:g} s with {spacing}",
        shaping.start_s and f"from {shaping.start_s:,.10g} s",
        shaping.duration_s and f"for {shaping.duration_s:,.10g} s of trace time",
        shaping.spread_ties and not schedule.steps and "ties spread",
        shaping.speedup != 1 and f"at {shaping.speedup:g}× speed",
        schedule.gaps_capped
        and f"{words.count(schedule.gaps_capped, 'idle gap')} cut to {shaping.max_gap_s:g} s of replay time",
        shaping.loop > 1 and f"{shaping.loop:,} laps",
    ]
    clock = _UNIT_BASES.get(schedule.time_unit_from or "", "").format(UNIT_NAMES.get(schedule.time_unit or ""))
    if schedule.steps and not schedule.generated and shaping.step_s == Shaping.step_s:
        clock = "It does not state the length of a step, so one second is assumed; --step-length sets another."
    return [
        ", ".join([f"{schedule.trace} is {kind}", *(text for text in settings if isinstance(text, str))]) + ".",
        *([clock] if clock else []),
        f"{words.count(schedule.requests, 'request')} in {schedule.span_s:,.6g} s{mean}, "
        f"at most {schedule.peak_per_s:,} in one second.",
        f"{amount} at {shaping.bytes_per_token:,} bytes each: {format_bytes(schedule.bytes)} in all, "
        f"at most {format_bytes(schedule.largest_request_bytes)} a request.",
    ]


def _what_ran(manifest: Manifest) -> str:
    observed = manifest.suite.get("observed") or {}
    known = {key: value for key, value in observed.items() if key in Subject.__dataclass_fields__}
    subject = Subject(variant="", scale="", payload="", op="", bytes=0, **known)
    return f"{words.count(manifest.suite.get('clients', 0), 'client')}, {words.what_ran(subject)}"


def _verdict(summary: ReplaySummary) -> list[Block]:
    counts = ((summary.failed, "failed"), (summary.shed, "shed"), (summary.unsent, "not sent"))
    lost = "".join(f", {count:,} {fate}" for count, fate in counts if count)
    rates = (("offered", summary.offered_per_s), ("achieved", summary.achieved_per_s))
    done = (
        f"{summary.completed:,} of {words.count(summary.schedule.requests, 'request')} completed and verified{lost}: "
        f"{', '.join(f'{name} {_per_second(rate)}' for name, rate in rates if rate is not None) or 'no rate'}."
    )
    lines: list[Block] = [Phrase(done, "bad" if lost else "strong")]
    if known := [f"{name} {format_seconds(own)}" for name, own in summary.latency_s.items() if own is not None]:
        lines.append(f"Latency: {', '.join(known)}.")
    if slowest := summary.slowest:
        (part, stage), seconds = next(iter(slowest.largest_first.items()))
        lines.append(
            f"The slowest 1% ({words.count(slowest.requests, 'request')}) took {format_seconds(slowest.latency_s)} on "
            f"average. The largest part, {seconds / slowest.latency_s:.0%}: {_cause(part, stage)}."
        )
        if (waited_s := sum(slowest.behind_s.values())) >= LONG_QUEUE * slowest.latency_s:
            behind = behind_text(slowest.behind_s)
            lines.append(f"They waited {format_seconds(waited_s)} behind other requests, most of all behind {behind}.")
    return lines


def _cause(part: str, stage: str | None) -> str:
    return " ".join(filter(None, (_PART_LABELS.get(part) or words.operation(part), stage)))


def _latency_table(summary: ReplaySummary) -> Table:
    figures = {"Latency": summary.latency_s} | {f"  {_cause(part, None)}": summary.parts_s[part] for part in PARTS}
    rows = [{"": name} | {key: words.seconds(value) for key, value in own.items()} for name, own in figures.items()]
    note = "Latency runs from when a request was due to the end of its clear. Each row is ranked by itself."
    return Table.of("Latency and its parts", rows, 1, [note])


def _slowest_table(summary: ReplaySummary, most_rows: int | None = None) -> Table:
    slowest, typical = summary.slowest, summary.typical
    rows = []
    if slowest and typical:
        rows = [
            {
                "Where": _cause(*cause),
                "Slowest 1%": words.seconds(seconds),
                "Share": words.percent(seconds / slowest.latency_s),
                "Middle half": words.seconds(typical.largest_first.get(cause)),
                "Of which, in the slowest": words.parts(slowest.inside_s.get(cause[0], {}).get(cause[1] or "", {})),
            }
            for cause, seconds in list(slowest.largest_first.items())[:most_rows]
        ]
    return Table.of("", rows)


def _timeline_table(summary: ReplaySummary) -> Table:
    rows = [
        {
            "From": f"{interval.start_s:,.10g} s",
            "Offered": _per_second(interval.offered_per_s),
            "Achieved": _per_second(interval.achieved_per_s),
            "Shed or failed": _per_second(interval.lost_per_s) if interval.lost_per_s else None,
        }
        | {name: words.seconds(value) for name, value in interval.latency_s.items()}
        for interval in summary.timeline
    ]
    return Table.of("", rows)


def _per_second(rate: float) -> str:
    return f"{rate:,.0f}/s" if rate >= 100 else f"{rate:.3g}/s"
