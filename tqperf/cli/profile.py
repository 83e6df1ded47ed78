"""`tqperf profile`."""

import shlex
import sys
import time
from pathlib import Path

from tqperf.cli.common import Format, OutputPath, print_json, warn
from tqperf.errors import InputError


def command(*command: str, output: OutputPath = None, format: Format = "text") -> int:
    """Record the TransferQueue calls of an unmodified program, Ray workers included: `tqperf profile -- COMMAND`.

    The exit status is the command's.

    Parameters
    ----------
    command
        The program and its arguments, after `--`.
    output
        The folder for the traces, one file a process. On a cluster, put it on a shared file system.
        Default: `tqperf-profile-DATE-TIME`.
    """
    from tqperf.profiling.launch import run_profiled

    if not command:
        raise InputError("Name the program to profile, as in: tqperf profile -- python train.py")
    folder = (output or Path(time.strftime("tqperf-profile-%Y%m%d-%H%M%S"))).expanduser().absolute()
    status, files = run_profiled(command, folder, stdout_to_stderr=format == "json")
    warnings = []
    if files:
        place = shlex.quote(str(folder))
        print(
            f"Processes recorded: {len(files)}. Next:\n  tqperf analyze {place}\n  tqperf export {place}",
            file=sys.stderr,
        )
    else:
        warnings.append(
            f"No TransferQueue call was recorded in {folder}. Either the program made none, or its Python ignores "
            "PYTHONPATH (-I, -E or -S), or its calls ran on hosts that do not share this folder."
        )
        warn(warnings[0])
    if format == "json":
        outcome = {"status": "failed" if status else "ok", "exit_status": status, "folder": str(folder)}
        errors = [f"The command ended with status {status}."] if status else []
        print_json(outcome | {"files": [str(file) for file in files], "errors": errors, "warnings": warnings})
    return status
