"""The list of stored runs as a report and as JSON."""

from typing import Any

from tqperf.report.render.blocks import Document, Table
from tqperf.results.run import Manifest, Outcome
from tqperf.results.store import Listing


def listing_report(listing: Listing) -> Document:
    rows = [
        [manifest.run_id, manifest.kind, manifest.name, f"{manifest.started_at:%Y-%m-%d %H:%M}", _status(outcome)]
        for manifest, outcome in listing.runs
    ]
    table = Table("", ["Run", "Kind", "Name", "Started (UTC)", "Status"], rows, 5)
    answer = table if rows else "No runs yet. `tqperf run` makes one."
    return Document(f"Runs in {listing.store}", [answer], warnings=listing.warnings)


def listing_json(listing: Listing) -> dict[str, Any]:
    """The keys of `tqperf runs`.

    `store`, `warnings`, and `runs[]` of `run_id`, `kind`, `name`, `status`, `cancelled`, `started_at`, `finished_at`
    and `errors`.
    """
    return {"store": listing.store, "runs": [_entry(*run) for run in listing.runs], "warnings": listing.warnings}


def _entry(manifest: Manifest, outcome: Outcome) -> dict[str, Any]:
    return {
        "run_id": manifest.run_id,
        "kind": manifest.kind,
        "name": manifest.name,
        "status": outcome.status,
        "cancelled": outcome.cancelled,
        "started_at": manifest.started_at.isoformat(),
        "finished_at": outcome.finished_at and outcome.finished_at.isoformat(),
        "errors": outcome.errors,
    }


def _status(outcome: Outcome) -> str:
    return outcome.word if outcome.finished_at else f"{outcome.status} (running or killed)"
