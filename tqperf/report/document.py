"""A run's JSON document, whose keys are a promise to scripts.

These keys keep their meaning from release to release. Values are in seconds and bytes, and null is "not measured",
never zero.
"""

import dataclasses
from typing import Any

from tqperf.report import words
from tqperf.report.comparison import comparison_json
from tqperf.report.headline import headline
from tqperf.results.rows import Cell
from tqperf.results.run import Run
from tqperf.stats.summary import PERCENTILES
from tqperf.verdicts.assessment import Assessment


def outcome_json(run: Run) -> dict[str, Any]:
    """What the JSON of every kind of run has."""
    return {
        "run_id": run.run_id,
        "kind": run.manifest.kind,
        "status": run.outcome.status,
        "cancelled": run.outcome.cancelled,
        "errors": run.outcome.errors,
        "warnings": run.outcome.warnings,
        "files": run.files,
    }


def run_document(assessment: Assessment) -> dict[str, Any]:
    """The keys of `tqperf run`, `ab` and `report`.

    - `run_id`, `kind`, `name`, `started_at`, `status`, `cancelled`, `errors`, `warnings`: The run, and how it ended.
    - `verdict`, `headline`: Null without a headline.
    - `files`: Its charts, its page and its other files.
    - `cells[]`: The columns of the table `cells`, with `placement`.
    - `comparisons[]`, `growth[]`, `drifts[]`, `load[]`, `capacity[]`, `ceilings[]`, `shares[]`, `findings[]`,
      `hotspots[]`: Each has its own keys.
    - `check`: That of `tqperf check`, if the suite ends with it.
    - `ranking[]`, `config`: Of `tqperf tune`: the places, and TransferQueue's config for the best.
    """
    run, headed = assessment.run, headline(assessment)
    return outcome_json(run) | {
        "name": run.manifest.name,
        "started_at": run.manifest.started_at.isoformat(),
        "verdict": headed and headed.verdict,
        "headline": headed and headed.text,
        "warnings": assessment.warnings,
        "cells": [_cell_json(cell) for cells in words.by_scale(assessment) for cell in cells],
        "comparisons": [comparison_json(comparison) for comparison in assessment.comparisons],
        "growth": [dataclasses.asdict(line) for line in assessment.growth],
        "drifts": [drift.json() for drift in assessment.drifts],
        "load": [dataclasses.asdict(curve) for curve in assessment.load],
        "capacity": [dataclasses.asdict(server) for server in assessment.capacity],
        "ceilings": [dataclasses.asdict(ceiling) for ceiling in run.ceilings],
        "shares": [dataclasses.asdict(share) for share in assessment.shares],
        "findings": [dataclasses.asdict(finding) for finding in assessment.findings],
        "hotspots": [dataclasses.asdict(hotspot) for hotspot in assessment.hotspots],
    }


def _cell_json(cell: Cell) -> dict[str, Any]:
    """A percentile that the cell has too few calls for is null, so that scripts always find its key."""
    latency_s = dict.fromkeys(PERCENTILES) | cell.latency_s
    return dataclasses.asdict(cell) | {"latency_s": latency_s, "placement": cell.placement}
