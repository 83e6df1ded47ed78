"""The list of stored runs."""

from typing import Any

from rich.console import Console

from tqperf.report.run_tables import Grid
from tqperf.report.terminal import print_grid
from tqperf.results.listing import Listing
from tqperf.results.run import Manifest, Outcome


def print_listing(listing: Listing, console: Console) -> None:
    rows: list[list[str | None]] = [
        [manifest.run_id, manifest.kind, manifest.name, f"{manifest.started_at:%Y-%m-%d %H:%M}", _status(outcome)]
        for manifest, outcome in listing.runs
    ]
    if rows:
        print_grid(
            Grid(f"Runs in {listing.store}", ["Run", "Kind", "Name", "Started (UTC)", "Status"], rows, 5), console
        )
    else:
        console.print(f"No runs in {listing.store}. `tqperf run` makes one.", markup=False, soft_wrap=True)


def listing_document(listing: Listing) -> dict[str, Any]:
    return {"store": listing.store, "runs": [_entry(*run) for run in listing.runs], "warnings": listing.warnings}


def _entry(manifest: Manifest, outcome: Outcome) -> dict[str, Any]:
    return {
        "run_id": manifest.run_id,
        "kind": manifest.kind,
        "name": manifest.name,
        "status": outcome.status,
        "started_at": manifest.started_at.isoformat(),
        "finished_at": outcome.finished_at and outcome.finished_at.isoformat(),
        "errors": outcome.errors,
    }


def _status(outcome: Outcome) -> str:
    return outcome.status if outcome.finished_at else f"{outcome.status} (running or killed)"
