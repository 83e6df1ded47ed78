"""The three files that the old breakdown script left in `--output_dir`."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tqperf.errors import InputError
from tqperf.results.files import write_file

if TYPE_CHECKING:
    from tqperf.verdicts.assessment import Assessment


def prepare_output_dir(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write to --output_dir {folder}: {error.strerror}.") from error


def write_old_outputs(assessment: "Assessment", timing_logs: Mapping[str, str], folder: Path) -> list[str]:
    """The first variant's files have the old names. Those of any other carry its name too."""
    from tqperf.legacy.export import legacy_csv
    from tqperf.redaction import redact_text
    from tqperf.report import words
    from tqperf.report.breakdown import breakdown_chart

    run = assessment.run
    files = {}
    for index, variant in enumerate(run.variants):
        suffix = "_" + re.sub(r"\W", "_", variant) if index else ""
        log = timing_logs.get(variant, "")
        files[f"breakdown_results{suffix}.csv"] = legacy_csv(run, log, variant).encode()
        files[f"breakdown_raw_tqtiming{suffix}.log"] = redact_text(log).encode()
    if run.cells:
        files["breakdown_chart.png"] = breakdown_chart(words.by_scale(assessment), run.manifest.name)
    try:
        return [write_file(folder / name, data) for name, data in files.items()]
    except InputError as error:
        raise InputError(f"{error} The run is stored as {run.run_id}.") from error
