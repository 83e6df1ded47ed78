"""`tqperf runs`."""

from typing import Annotated

from cyclopts import Parameter, validators

from tqperf.cli.common import Format, Results, console, print_json, warn


def command(
    *,
    limit: Annotated[int | None, Parameter(validator=validators.Number(gte=1))] = None,
    kind: str | None = None,
    results: Results = None,
    format: Format = "text",
) -> int:
    """List the stored runs, oldest first.

    Parameters
    ----------
    limit
        Only the newest so many.
    kind
        Only runs of this kind: breakdown, bisect, import, replay or serving.
    """
    from tqperf.report.listing import listing_document, print_listing
    from tqperf.results.listing import list_runs
    from tqperf.results.store import Store

    listing = list_runs(Store(results), kind, limit)
    if format == "json":
        print_json(listing_document(listing))
    else:
        print_listing(listing, console())
    for message in listing.warnings:
        warn(message)
    return 0
