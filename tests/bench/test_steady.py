"""`steady` on real processes."""

import pytest
from support.scratch import UNITS, Scratch
from support.suites import cell, measured

# Enough lasting objects to make a full collection due in every GET.
HOARDING = "globals()['hoard'] = [[] for _ in range(600_000)]"


@pytest.mark.system
@pytest.mark.parametrize("steady", [False, True])
def test_a_steady_run_moves_full_collections_out_of_the_calls_and_tells_of_them(steady, tmp_path, ray_address):
    scratch = Scratch(tmp_path / "copy").plant(UNITS, "get_data", HOARDING)
    variants = {"simple": {"backend": "SimpleStorage", "transferqueue": str(scratch.folder)}}
    assessment = measured(tmp_path, ray_address, variants, iterations=3, steady=steady)
    run = assessment.run
    assert (run.outcome.status, cell(run, "simple", "list").n) == ("ok", 3)
    assert {"reader" in row.deferred_gc_s for row in run.iterations} == {steady}
    told = [each.evidence["gc_process"] for each in assessment.findings if each.kind == "collections"]
    assert told == steady * ["reader"]
