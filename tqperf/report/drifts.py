"""What grows over a long job, in words, as a table and as a chart."""

from collections.abc import Iterator, Sequence

from tqperf.errors import some_of
from tqperf.report import words
from tqperf.report.render.blocks import Block, Bullets, Chart, Code, Line, Phrase, Section, Table
from tqperf.results.run import Run
from tqperf.stats.summary import grouped
from tqperf.stats.trend import FLAT, INCONCLUSIVE
from tqperf.units import format_bytes, format_seconds
from tqperf.verdicts.comparing.turns import references
from tqperf.verdicts.drifts import DESCRIPTORS, MEMORY, METRICS, THREADS, TIME, Drift

NAMES = {MEMORY: "memory", DESCRIPTORS: "descriptors", THREADS: "threads", TIME: "time"}
_LONG_JOB = 100_000  # steps
_TOLD, _TOLD_IN_FULL = 4, 2
_METHOD = (
    "A step is one iteration, with fresh keys. Rates are of the later two thirds of the soak, with 95% intervals, "
    "and `flat` rules out only what lies above its interval. Memory is what is resident and the process's own, after "
    "a collection."
)


def drift_answer(run: Run, drifts: Sequence[Drift], is_review: bool) -> list[Block]:
    """New growth with its culprit, then other growth, then what is flat. A reference's own is not told."""
    twins = references(run.manifest.suite)
    own = [each for each in drifts if each.variant not in twins]
    if not own:
        return []
    named = len({each.variant for each in own}) > 1
    new = new_causes(own)
    answer = [block for cause in new[:_TOLD_IN_FULL] for block in _new(cause, named)]
    if more := [f"the {NAMES[cause[0].metric]} of {_subject(cause[0])}" for cause in new[_TOLD_IN_FULL:]]:
        answer.append(f"Also new: growth in {some_of(more)}.")
    old = _by_cause([each for each in own if each.is_growing and not each.new])
    lines: list[Line] = [_told(cause, named) + _blamed(cause[0]) for cause in old[:_TOLD]]
    if len(old) > _TOLD:
        lines.append(f'{len(old) - _TOLD} more are under "Growth over a long job".')
    if lines:
        answer += [Phrase("This grows in the base too:" if is_review else "Over a long job:", "strong"), Bullets(lines)]
    if not is_review:
        return [*answer, *_the_rest(own, named)]
    return answer or [f"No new growth showed in a soak of {max(each.iterations for each in own):,} steps."]


def new_causes(drifts: Sequence[Drift]) -> list[list[Drift]]:
    return _by_cause([each for each in drifts if each.new])


def growth_sentence(drift: Drift) -> str:
    """Of one that is growing, without its full stop."""
    rate = drift.per_iteration or 0
    if drift.metric == TIME:
        stage = f", most in {drift.stage}" if drift.stage else ""
        later = f"{format_seconds(drift.level + rate * _LONG_JOB)} after {_LONG_JOB:,} steps"
        slows = f"{words.operation(str(drift.op))} slows by {format_seconds(rate)} a step{stage}"
        return f"{slows}: from {format_seconds(drift.level)} to {later}"
    each, in_all = (amount_of(drift.metric, rate * steps) for steps in (1, _LONG_JOB))
    noun = "" if drift.metric == MEMORY else f" {NAMES[drift.metric]}"
    if each == "1":
        noun = noun.removesuffix("s")
    return f"the {drift.process} grows by {each}{noun} a step, {in_all} in {_LONG_JOB:,} steps"


def drift_section(drifts: Sequence[Drift]) -> Section:
    blocks: list[Block] = [
        Chart("drift", "What each process holds, and each call's time, over the soak"),
        _table("Growing, or not settled", [each for each in drifts if each.verdict != FLAT]),
        Section("What is flat", [_table("", [each for each in drifts if each.verdict == FLAT])], "detail"),
        _METHOD,
    ]
    return Section("Growth over a long job", blocks if drifts else [])


def _by_cause(growing: Sequence[Drift]) -> list[list[Drift]]:
    """The units, or the clients, that grow for one reason are told together. The fastest comes first."""

    def cause(drift: Drift) -> tuple[object, ...]:
        culprit = drift.culprits[0].function if drift.culprits else drift.op or drift.process
        return drift.variant, drift.metric, culprit

    ranked = sorted(growing, key=lambda each: (METRICS.index(each.metric), -(each.per_iteration or 0)))
    return list(grouped(ranked, cause).values())


def _told(cause: Sequence[Drift], named: bool) -> str:
    first = cause[0]
    others = list(dict.fromkeys(map(_subject, cause)))[1:]
    also = f" The same goes for {some_of(others)}." if others else ""
    return f"{_place(first, named)}: {growth_sentence(first)}.{also}"


def _new(cause: Sequence[Drift], named: bool) -> list[Block]:
    if not cause[0].culprits:
        return [
            Phrase("New growth, with no function of TransferQueue to name:", "strong"),
            Bullets([_told(cause, named)]),
        ]
    culprit, *others = cause[0].culprits
    told = f" in the {culprit.process} ({words.source_line(culprit.file, culprit.line)})."
    if culprit.per_iteration is None and (changed := [each.function for each in others if each.per_iteration is None]):
        told += f" It may also be {some_of(changed)}, changed too."
    code = [Code(f"{culprit.line}  {culprit.code}")] if culprit.code else []
    return [(Phrase(f"Culprit: {culprit.function}", "strong"), told), *code, Bullets([_told(cause, named)])]


def _blamed(drift: Drift) -> str:
    if not drift.culprits:
        return ""
    culprit = drift.culprits[0]
    where = f"{culprit.function} ({words.source_line(culprit.file, culprit.line)})"
    if drift.metric == TIME:
        return f" {where} runs {words.amount(culprit.per_iteration or 0)} more lines in each."
    return f" The largest part is allocated in {where}."


def _the_rest(drifts: Sequence[Drift], named: bool) -> Iterator[str]:
    for own in grouped(drifts, lambda each: (each.variant, each.scale, each.payload)).values():
        flat = [NAMES[metric] for metric in METRICS if all(one.verdict == FLAT for one in own if one.metric == metric)]
        unsure = [f"the {NAMES[one.metric]} of {_subject(one)}" for one in own if one.verdict == INCONCLUSIVE]
        parts = [f"flat in {some_of(flat, len(METRICS))}"] if flat else []
        if unsure:
            parts.append(f"a longer soak_s would settle {some_of(unsure)}")
        if parts:
            yield f"{_place(own[0], named)}, over {own[0].iterations:,} steps: {'; '.join(parts)}."


def _table(title: str, drifts: Sequence[Drift]) -> Table:
    rows = [
        {
            "Variant": each.variant,
            "Scale": each.scale,
            "Of": f"{NAMES[each.metric]} of {_subject(each)}",
            "Verdict": Phrase("growing, new", "bad") if each.new else each.verdict,
            "At first": amount_of(each.metric, each.level),
            "Each step": None if each.per_iteration is None else _signed(each.metric, each.per_iteration),
            "Interval": each.interval and " to ".join(_signed(each.metric, end) for end in each.interval),
            "Steps": f"{each.iterations:,}",
            "Culprit": each.culprits[0].function if each.culprits else None,
        }
        for each in drifts
    ]
    return Table.of(title, rows, 4)


def _place(drift: Drift, named: bool) -> str:
    return f"{str(drift.variant).removesuffix('@new')} at {drift.scale}" if named else f"At {drift.scale}"


def _subject(drift: Drift) -> str:
    return words.operation(drift.op) if drift.op else f"the {drift.process}"


def amount_of(metric: str, value: float) -> str:
    if metric == TIME:
        return words.seconds(value) or ""
    return format_bytes(round(value)) if metric.endswith("_bytes") else words.amount(value)


def _signed(metric: str, value: float) -> str:
    amount = amount_of(metric, abs(value))
    return amount if amount in ("0", "0 B") else f"{'−' if value < 0 else '+'}{amount}"
