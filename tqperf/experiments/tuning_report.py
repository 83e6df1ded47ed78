"""A tuning's ranking, as a report and as JSON."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import yaml

from tqperf.errors import some_of
from tqperf.experiments.race import Place, ranking
from tqperf.redaction import redact
from tqperf.report.document import run_document
from tqperf.report.render.blocks import Block, Code, Document, Phrase, Section, Table
from tqperf.report.run import run_report
from tqperf.results.run import Run
from tqperf.results.store import Store
from tqperf.units import format_seconds
from tqperf.verdicts.assessment import Assessment, assess

RACE = "race.json"
_VERDICTS = {"same": "ties", "inconclusive": "not told apart"}
_METHOD = (
    "The time is that of the whole scenario. Each ratio is from the turns that a variant took with the best, "
    "and for those in the final from its fresh starts alone."
)


def tuning_report(assessment: Assessment, first_final: int | None) -> tuple[Document, dict[str, Any]]:
    run = assessment.run
    tolerance, document = run.manifest.suite["tolerance"], run_report(assessment)
    places = ranking(run.iterations, first_final, tolerance)
    best = redact(run.manifest.suite["variants"][places[0].variant]) if places else None
    answer = _answer(places, tolerance, best) if best else document.answer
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


def _answer(places: Sequence[Place], tolerance: float, best: Mapping[str, Any]) -> list[Block]:
    first, *others = places
    how = f"in {first.rounds} fresh starts" if first.confirmed else "which no final has confirmed"
    is_open = bool(others) and all(place.verdict != "slower" for place in others)
    lead = "None is surely slower than another. The leader" if is_open else "The best"
    lines: list[Block] = [Phrase(f"{lead} is {first.variant}: {format_seconds(first.total_s)}, {how}.", "strong")]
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
            "Starts": f"{place.rounds}{'' if place.confirmed else ', left early'}",
        }
        for place in places
    ]
    lines += [Table.of("Ranking", rows, 2, [_METHOD]), "TransferQueue's config:"]
    lines.append(Code(yaml.safe_dump(_config(best), sort_keys=False, allow_unicode=True).rstrip()))
    if outside := {key: best[key] for key in ("transferqueue", "env") if best[key]}:
        lines += ["Beside it:", Code(yaml.safe_dump(outside, allow_unicode=True).rstrip())]
    return lines


def _config(variant: Mapping[str, Any]) -> dict[str, Any]:
    own = {variant["backend"]: variant["config"]} if variant["config"] else {}
    return {**variant["settings"], "backend": {"storage_backend": variant["backend"], **own}}
