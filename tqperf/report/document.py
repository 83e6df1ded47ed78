"""A measuring run as JSON-like data. The keys are a promise to scripts."""

import dataclasses
from typing import Any

from tqperf.report import words
from tqperf.report.comparison import comparison_document
from tqperf.results.run import Run
from tqperf.verdicts.assessment import Assessment


def outcome_document(run: Run) -> dict[str, Any]:
    """How the document of a replay or a serving run begins."""
    return {
        "run_id": run.run_id,
        "kind": run.manifest.kind,
        "status": run.outcome.status,
        "errors": run.outcome.errors,
        "warnings": run.outcome.warnings,
        "files": run.files,
    }


def run_document(assessment: Assessment) -> dict[str, Any]:
    run = assessment.run
    return {
        "run_id": run.run_id,
        "kind": run.manifest.kind,
        "name": run.manifest.name,
        "started_at": run.manifest.started_at.isoformat(),
        "status": run.outcome.status,
        "errors": run.outcome.errors,
        "warnings": assessment.warnings,
        "files": run.files,
        "cells": [
            dataclasses.asdict(cell) | {"placement": cell.placement}
            for cells in words.by_scale(assessment)
            for cell in cells
        ],
        "comparisons": [comparison_document(comparison) for comparison in assessment.comparisons],
        "growth": [dataclasses.asdict(line) for line in assessment.growth],
        "ceilings": [dataclasses.asdict(ceiling) for ceiling in run.ceilings],
        "shares": [dataclasses.asdict(share) for share in assessment.shares],
    }
