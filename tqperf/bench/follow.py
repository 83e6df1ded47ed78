"""What a nightly follows: a branch or a folder of TransferQueue, measured beside a fixed reference.

A nightly finds a slow commit only if it measures new commits. `--follow SOURCE`, or `TQPERF_FOLLOW` in the environment
of `serve`, a worker or `tqperf run`, names a branch or a folder. It applies to every suite with `check: true`, in each
variant that has no `transferqueue` of its own. Each night fetches the source anew, and measures it in turns with the
suite's reference, by default the installed TransferQueue.

A suite that follows nothing says so in the output of `serve`, in its deployment's description, and in each night's
report.
"""

import os
from dataclasses import replace

from tqperf.errors import InputError
from tqperf.suites.references import AUTO, versioned_variants, with_enough_rounds, with_references
from tqperf.suites.schema import Suite, Variant

FOLLOW = "TQPERF_FOLLOW"
FOLLOWS_NOTHING = (
    "This suite follows nothing: every run measures the same TransferQueue, so no new commit is ever tried. Name a "
    f"branch or a folder with `tqperf serve --follow SOURCE`, or in {FOLLOW}."
)


def following(suite: Suite) -> Suite:
    """A suite that checks the history, with TQPERF_FOLLOW in each variant that names no TransferQueue of its own."""
    source = os.environ.get(FOLLOW)
    if not source or not suite.check:
        return suite
    if not source.startswith("git+"):
        if not os.path.isdir(folder := os.path.expanduser(source)):
            raise InputError(f"Cannot follow '{source:.300}'. Give git+URL@BRANCH, or a folder that exists.")
        source = os.path.abspath(folder)
    moved = {
        name: replace(own, transferqueue=source)
        for name, own in versioned_variants(suite).items()
        if not own.transferqueue
    }
    if not moved:
        return suite
    if not any(map(_moves, moved.values())):
        raise InputError(f"Cannot follow '{source}', since a commit never changes. Name a branch.")
    return with_enough_rounds(replace(suite, variants=suite.variants | moved, reference=suite.reference or AUTO))


def followed(suite: Suite) -> list[str]:
    """The suite's sources that can change from one night to the next."""
    return sorted({str(own.transferqueue) for own in suite.variants.values() if _moves(own)})


def _moves(variant: Variant) -> bool:
    """As `auto` judges it."""
    return len(with_references(Suite(variants={"": variant}, reference=AUTO)).variants) > 1
