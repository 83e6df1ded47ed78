"""Two runs or old files, brought to common terms and compared.

Cells are compared when scale, payload, operation and size in bytes agree. The rest are named in a warning, and if none
is left the exit status is 2. Other differences, such as transport, versions, settings and hardware, are listed.
`--fail-on-regression` exits 1 if any cell is `slower`. The charts go to `--output FILE.png`, or else to the store's
`comparisons/` folder.

The host drifts between two runs, however long they are, so their interval allows for that too. The deviation is the
noise of A's series once that has six runs. Otherwise, and for old files and profiles, it is taken as 8%, and only a
change of about a third or more is found. Prefer variants of one run.
"""

import dataclasses
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tqperf.errors import InputError, StoreError, suggest
from tqperf.probe.stages import UNATTRIBUTED, in_order
from tqperf.results.cells import summarise
from tqperf.results.kinds import WITH_CELLS, kind_named
from tqperf.results.rows import Iteration
from tqperf.results.run import Run
from tqperf.results.store import Store
from tqperf.stats.steps import FEWEST_POINTS
from tqperf.verdicts.changes import check
from tqperf.verdicts.compare import (
    HOST,
    ONE_ROUND,
    TOLERANCE,
    Comparison,
    Difference,
    blaming_the_host,
    compare_matches,
    left_out,
    observed_differences,
)
from tqperf.verdicts.comparing.environment import (
    Build,
    content_differences,
    environment_differences,
    is_unchanged,
    setting_differences,
)
from tqperf.verdicts.comparing.settling import compared_pairs
from tqperf.verdicts.comparing.turns import USUAL_DRIFT, is_one_path, matches

_FILE_ENDINGS = (".csv", ".tsv", ".txt", ".log")


@dataclass(frozen=True)
class Side:
    name: str  # a run's id or a file's path
    run: Run
    variants: list[str]
    is_file: bool = False
    store: Store | None = None

    @property
    def is_old(self) -> bool:
        return self.run.manifest.kind == "import"


@dataclass(frozen=True)
class Contrast:
    comparisons: list[Comparison]
    differences: list[Difference]  # in what was observed, the settings and the environment
    warnings: list[str]


def load_side(text: str, results: str | None, read_old_file: Callable[[str], Run]) -> Side:
    """`text` is a run as `Store.resolve` takes it or an old file, either with an optional `:VARIANT`."""
    source, variant = text, ""
    if not _exists(text) and ":" in text:
        source, _, variant = text.rpartition(":") if _exists(text.rpartition(":")[0]) else text.partition(":")
    if _exists(source) or source.lower().endswith(_FILE_ENDINGS):
        run = read_old_file(source)
        side = Side(source, run, run.variants, is_file=True)
    else:
        run = (store := Store(results)).load(source, WITH_CELLS)
        side = Side(run.run_id, run, run.variants, store=store)
    if not side.variants:
        raise InputError(f"{side.name} has no measured PUT or GET to compare. {' '.join(run.outcome.errors)}".strip())
    if variant and variant not in side.variants:
        raise InputError(f"{side.name} has no results for a variant '{variant}'. {suggest(variant, side.variants)}")
    return dataclasses.replace(side, variants=[variant]) if variant else side


def contrast(a: Side, b: Side | None, scales: Collection[str] = (), tolerance: float = TOLERANCE) -> Contrast:
    """Compare B with A, or without B the variants of A as its own report does."""
    variants = _paired_variants(a, b)
    b = b or a
    _check_comparable(a, b, scales)
    warnings = [warning for side in (a, b) for warning in _caveats(side)]
    found, differences = [], environment_differences(a.run.manifest, b.run.manifest)
    one_run, unchanged, drifts = a.name == b.name, [], cache(lambda: _drifts(a))
    for variant_a, variant_b in variants:
        names = _names(a, variant_a, b, variant_b)
        rows_a, rows_b = _rows(a, variant_a, names[0], scales), _rows(b, variant_b, names[1], scales)
        left = _comparable(rows_a, rows_b if b.is_old else [], warnings)
        right = _comparable(rows_b, rows_a if a.is_old else [], warnings)
        for match in matches(left, right, one_run=one_run):
            builds = Build.of(a.run.manifest, variant_a, match.a[0]), Build.of(b.run.manifest, variant_b, match.b[0])
            unchanged.append(is_unchanged(*builds) and is_one_path(match.a[0], match.b[0]))
            differences += content_differences(*builds)
            if not one_run and not unchanged[-1]:
                match = dataclasses.replace(match, drift=drifts().get((variant_a, *match.a[0].key[1:]), USUAL_DRIFT))
            found.append(match)
        warnings += left_out(summarise(left), summarise(right), names)
        differences += setting_differences(a.run.manifest, variant_a, b.run.manifest, variant_b)
    if len(a.variants) > 1 and len(b.variants) > 1:
        warnings += [f"Only one side has the variant {name}." for name in sorted({*a.variants} ^ {*b.variants})]
    comparisons = compare_matches(found, tolerance, a.run.manifest.suite.get("budget_s") if one_run else None)
    comparisons = [blaming_the_host(each) if same else each for each, same in zip(comparisons, unchanged, strict=True)]
    warnings += [ONE_ROUND for each in comparisons if each.one_round and each.verdict != HOST]
    differences = [*observed_differences(comparisons), *differences]
    return Contrast(comparisons, list(dict.fromkeys(differences)), list(dict.fromkeys(warnings)))


def _drifts(side: Side) -> dict[tuple[str, ...], float]:
    """By cell, the deviation from run to run in the series that this run is a point of, where that is long enough."""
    if not side.store or not kind_named(side.run.manifest.kind).is_measured:
        return {}
    try:
        trends = check(side.store).trends
    except StoreError:  # the two runs can be compared whatever is wrong with the others
        return {}
    return {
        point.reading.cell: trend.shape.noise
        for trend in trends
        if trend.shape.noise and len(trend.series.points) >= FEWEST_POINTS
        for point in trend.series.points
        if point.run and point.run.run_id == side.run.run_id and point.reading.unit == "s"
    }


def _exists(text: str) -> bool:
    return os.path.isfile(text) or ("/" in text and os.path.exists(text))


def _paired_variants(a: Side, b: Side | None) -> list[tuple[str, str]]:
    if b is None:
        if len(a.variants) == 1:
            raise InputError(f"{a.name} has one variant. Name a second run or file to compare it with.")
        return compared_pairs(a.run.manifest.suite, a.run.manifest.kind, a.variants)
    if len(a.variants) == len(b.variants) == 1:
        return [(a.variants[0], b.variants[0])]
    if shared := [(name, name) for name in a.variants if name in b.variants]:
        return shared
    side = a if len(a.variants) > 1 else b
    raise InputError(
        f"{side.name} has the variants {', '.join(side.variants)}, and the other side has none of those names. "
        f"Choose one, as in {side.name}:{side.variants[0]}."
    )


def _check_comparable(a: Side, b: Side, scales: Collection[str]) -> None:
    inner = [side for side in (a, b) if side.run.manifest.suite.get("partial_totals")]
    if len(inner) == 1:
        raise InputError(
            f"{inner[0].name} times only the inner part of each call, and the other side times whole calls. "
            "Compare breakdown_results.csv of that run instead."
        )
    measured = dict.fromkeys(cell.scale for side in (a, b) for cell in side.run.cells)
    for scale in scales:
        if scale not in measured:
            raise InputError(f"Neither side has the scale '{scale}'. {suggest(scale, measured)}")


def _caveats(side: Side) -> list[str]:
    outcome = side.run.outcome
    unfinished = f"Run {side.name} is {outcome.status}. {' '.join(outcome.errors)}".strip()
    return ([] if outcome.status == "ok" else [unfinished]) + (outcome.warnings if side.is_old else [])


def _names(a: Side, variant_a: str, b: Side, variant_b: str) -> tuple[str, str]:
    """The shortest names that tell the two sides apart."""

    def choices(side: Side, variant: str) -> tuple[str, str]:
        return Path(side.name).name if side.is_file else variant, f"{side.name}:{variant}"

    return next(
        (pair for pair in zip(choices(a, variant_a), choices(b, variant_b), strict=True) if pair[0] != pair[1]),
        (variant_a, variant_b),
    )


def _rows(side: Side, variant: str, name: str, scales: Collection[str]) -> list[Iteration]:
    return [
        dataclasses.replace(row, variant=name)
        for row in side.run.iterations
        if row.variant == variant and (not scales or row.scale in scales)
    ]


def _comparable(rows: Sequence[Iteration], old_rows: Sequence[Iteration], warnings: list[str]) -> Sequence[Iteration]:
    """`rows`, in the terms of the old file on the other side if there is one."""
    if not old_rows:
        return rows
    timed = {op: {stage for row in old_rows if row.op == op for stage in row.stages_s} for op in ("put", "get")}
    kept = [row for row in rows if row.op in timed]
    name = rows[0].variant if rows else ""
    if any("h2d" in row.stages_s for row in kept):
        warnings.append(f"The old GET total leaves out the copy to the device, so h2d is taken off {name}.")
    if any("d2h" in row.stages_s for row in kept):
        warnings.append(f"The old classify includes the copy to the host, so d2h is added to classify of {name}.")
    if any(row.op == "get" and row.device not in (None, "cpu") and not row.gdr and not row.stages_s for row in kept):
        warnings.append(f"GET of {name} includes the copy to the device, which the old total leaves out.")
    moved = {s for row in kept for s in row.stages_s if timed[row.op] and _old_name(s, timed[row.op]) == UNATTRIBUTED}
    if untimed := in_order(moved - {UNATTRIBUTED, "h2d"}):
        warnings.append(f"The other side did not time {', '.join(untimed)}, so {name} shows that as unattributed.")
    return [_in_old_terms(row, timed[row.op]) for row in kept]


def _in_old_terms(row: Iteration, timed: Collection[str]) -> Iteration:
    stages: dict[str, float] = {}
    for stage, seconds in row.stages_s.items():
        if stage != "h2d":
            name = _old_name(stage, timed) if timed else stage
            stages[name] = stages.get(name, 0.0) + seconds
    return dataclasses.replace(row, total_s=row.total_s - row.stages_s.get("h2d", 0.0), stages_s=stages)


def _old_name(stage: str, timed: Collection[str]) -> str:
    """A stage that a file did not time is not known to be zero there. d2d is, on the host path."""
    name = "classify" if stage == "d2h" else stage
    return name if name in timed or name == "d2d" else UNATTRIBUTED
