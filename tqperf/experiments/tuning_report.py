"""A tuning's ranking, as a report and as JSON."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from tqperf.errors import some_of
from tqperf.experiments.headroom import limits, ranking_with_headroom, serves_more
from tqperf.experiments.race import Place
from tqperf.probe.stages import role_of
from tqperf.redaction import redact
from tqperf.report import words
from tqperf.report.capacity import assumption, saturation, workers
from tqperf.report.document import run_document
from tqperf.report.render.blocks import Block, Code, Document, Phrase, Section, Table
from tqperf.report.run import run_report
from tqperf.results.run import Run
from tqperf.results.store import Store
from tqperf.units import format_seconds
from tqperf.verdicts.assessment import Assessment, assess
from tqperf.verdicts.explaining.capacity import Capacity

RACE = "race.json"
_VERDICTS = {"same": "ties", "inconclusive": "not told apart"}
_METHOD = (
    "The time is that of the whole scenario. Each ratio is from the turns that a variant took with the best, "
    "and for those in the final from its fresh starts alone. Those that are not slower go by the workers they serve."
)


def tuning_report(assessment: Assessment, first_final: int | None) -> tuple[Document, dict[str, Any]]:
    run = assessment.run
    tolerance, document = run.manifest.suite["tolerance"], run_report(assessment)
    places, displaced = ranking_with_headroom(assessment, first_final)
    best = redact(run.manifest.suite["variants"][places[0].variant]) if places else None
    answer = _answer(places, tolerance, best, limits(assessment), displaced) if best else document.answer
    evidence = [Section("Every variant's calls", document.evidence, "detail")]
    data = {"ranking": list(map(dataclasses.asdict, places)), "config": best and _config(best)}
    shown = dataclasses.replace(document, answer=answer, evidence=evidence, warnings=run.outcome.warnings)
    return shown, run_document(assessment) | data


def tuning_files(assessment: Assessment, first_final: int | None) -> dict[str, bytes]:
    from tqperf.report.publish import render_files

    return render_files(assessment, tuning_report(assessment, first_final)[0])


def reopen(store: Store, run: Run, draw: bool) -> tuple[Document, dict[str, Any], dict[str, bytes]]:
    assessment, first_final = assess(run), json.loads(store.read(run.run_id, RACE) or "{}").get("first_final")
    return *tuning_report(assessment, first_final), tuning_files(assessment, first_final) if draw else {}


def _answer(
    places: Sequence[Place],
    tolerance: float,
    best: Mapping[str, Any],
    firsts: Mapping[str, Capacity],
    displaced: str | None,
) -> list[Block]:
    first, *others = places
    how = f"in {first.rounds} fresh starts" if first.confirmed else "which no final has confirmed"
    is_open = bool(others) and all(place.verdict != "slower" for place in others)
    lead = "None is surely slower than another. The leader" if is_open else "The best"
    if displaced:
        lead = "Time cannot tell the best ones apart on this host. The one with most headroom"
    lines: list[Block] = [Phrase(f"{lead} is {first.variant}: {format_seconds(first.total_s)}, {how}.", "strong")]
    lines += _headroom(places, firsts)
    if ties := [place.variant for place in others if place.verdict == "same"]:
        lines.append(f"Within {tolerance:.0%} of it, and so as good: {some_of(ties)}.")
    if unsure := [place.variant for place in others if place.verdict == "inconclusive"]:
        lines.append(f"Not told apart from it: {some_of(unsure)}. A larger --budget would narrow the intervals.")
    rows = [
        {
            "Variant": place.variant,
            "Verdict": _VERDICTS.get(place.verdict, place.verdict),
            "Time": format_seconds(place.total_s),
            "Ratio": f"{place.ratio:.2f}",
            "Interval": place.interval and "{:.2f} to {:.2f}".format(*place.interval),
            "Serves": words.known(workers, place.saturates_at_workers),
            "Headroom": words.known("{:.1f}×".format, place.headroom),
            "First to saturate": place.limit and role_of(place.limit),
            "Starts": f"{place.rounds}{'' if place.confirmed else ', left early'}",
        }
        for place in places
    ]
    lines += [Table.of("Ranking", rows, 2, [_METHOD]), "TransferQueue's config:"]
    lines.append(Code(yaml.safe_dump(_config(best), sort_keys=False, allow_unicode=True).rstrip()))
    if outside := {key: best[key] for key in ("transferqueue", "env") if best[key]}:
        lines += ["Beside it:", Code(yaml.safe_dump(outside, allow_unicode=True).rstrip())]
    return lines


def _headroom(places: Sequence[Place], firsts: Mapping[str, Capacity]) -> list[str]:
    """Why one serves more workers than another, or why none does."""
    known = [firsts[place.variant] for place in places if place.variant in firsts]
    if not known:
        return []
    own, (least, *_, most) = known[0], sorted(known * 2, key=lambda each: each.saturates_at_workers)
    size = "" if own.headroom is None else f", which is {own.headroom:.1f} times job.workers"
    text = f"With {own.variant}, {saturation(own)}{size}."
    if serves_more(own, least):
        text += f" With {least.variant}, {saturation(least)}."
    if serves_more(most, own):
        text += f" {most.variant} is slower here, but has more headroom: {saturation(most)}."
    if len(known) > 1 and not serves_more(most, least):
        text += " No other has surely more or less headroom."
    return [text, assumption(known)]


def _config(variant: Mapping[str, Any]) -> dict[str, Any]:
    own = {variant["backend"]: variant["config"]} if variant["config"] else {}
    return {**variant["settings"], "backend": {"storage_backend": variant["backend"], **own}}
