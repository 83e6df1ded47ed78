"""`tqperf compare`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tqperf.cli.common import ReportFormat, Results, Switch, show
from tqperf.errors import InputError, StoreError, exit_status


def command(
    a: str | None = None,
    b: str | None = None,
    /,
    *,
    baseline: Path | None = None,
    gdr: Path | None = None,
    scales: Annotated[list[str] | None, Parameter(consume_multiple=True, negative=())] = None,
    output: Path | None = None,
    tolerance: float = 0.05,
    fail_on_regression: Switch = False,
    results: Results = None,
    format: ReportFormat = "text",
) -> int:
    """Say whether B is slower than A, how sure that is, and in which stage.

    Parameters
    ----------
    a
        `RUN`, `RUN:VARIANT`, a profile's folder, or an old CSV file or log. A run is an id, a part of one, `latest` or
        `latest~1`.
    b
        As A. Without it, the later variants of A are compared with its first.
    baseline
        The old plot script's name for A.
    gdr
        The old plot script's name for B.
    scales
        Compare only these.
    output
        The PNG file for the chart; the stage deltas go beside it. Default: the store's `comparisons` folder, or
        with `--baseline` gdr_breakdown_comparison.png beside that file.
    tolerance
        The change that does not matter, as a share.
    fail_on_regression
        Exit 1 if anything is slower.
    """
    from tqperf.legacy.files import read_old_file
    from tqperf.profiling.steps import contrast_profiles, is_profile
    from tqperf.report.comparison import contrast_json, contrast_report
    from tqperf.report.comparison_charts import save_charts
    from tqperf.verdicts.comparing.sides import contrast, load_side

    if baseline or gdr:
        if a or not (baseline and gdr):
            raise InputError("Give either A and B, or both --baseline and --gdr.")
        a, b, output = str(baseline), str(gdr), output or baseline.with_name("gdr_breakdown_comparison.png")
    if not a:
        raise InputError("Name what to compare, as in `tqperf compare latest~1 latest`.")
    if not 0 <= tolerance < 1:
        raise InputError("--tolerance is a share from 0 to below 1, such as 0.05 for 5%.")
    if output and output.suffix.lower() != ".png":
        raise InputError(f"--output names a PNG file, and {output} does not end in .png.")
    if any(is_profile(Path(side)) for side in (a, b) if side):
        if not b or not is_profile(Path(a)) or not is_profile(Path(b)):
            raise InputError("A profile can only be compared with another profile's folder.")
        found = contrast_profiles(Path(a), Path(b), tolerance)
    else:
        sides = load_side(a, results, read_old_file), load_side(b, results, read_old_file) if b else None
        found = contrast(*sides, scales or (), tolerance)
    if not found.comparisons:
        raise InputError(f"The two sides have nothing that can be compared. {' '.join(found.warnings)}")
    try:
        files = save_charts(found.comparisons, output, results)
    except StoreError as error:
        files = []
        found.warnings.append(f"{error} The charts are not saved; --output puts them elsewhere.")
    show(contrast_report(found, files), contrast_json(found, files), format)
    return exit_status(
        slower=fail_on_regression and any(comparison.verdict == "slower" for comparison in found.comparisons)
    )
