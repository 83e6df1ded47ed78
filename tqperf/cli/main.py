"""The `tqperf` command.

Each command but `serve` takes `--format json`, and those that show a report take `--format markdown`. The exit status
is 0 if all is well, 1 for a regression and nothing else, 2 for bad usage, input, output or preflight, 3 for a failed
measurement or a failing history, and 4 for a fault in tqperf itself. `profile` exits as its program did.
"""

import contextlib
import gc
import io
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NoReturn, cast

from cyclopts import App, CycloptsError

from tqperf import __version__
from tqperf.cli.common import print_json
from tqperf.errors import InputError, TqperfError
from tqperf.redaction import redact_text

_OWN_FAULT = 4
# A command's module is imported only when the command is called.
COMMANDS = {
    "run": ("run:command", "Measure a suite, store the results and report them."),
    "report": ("stored:report", "Render a stored run again."),
    "runs": ("stored:runs", "List the stored runs."),
    "doctor": ("doctor:command", "Say what this host or cluster can run, and how to mend the rest."),
    "serve": ("serve:command", "Serve the Prefect deployments and their schedules."),
    "ab": ("ab:command", "Measure two versions in turns, until it is known whether the new one is slower."),
    "tune": ("tune:command", "Try values of a setting, and rank them by a scenario's time."),
    "compare": ("compare:command", "Say whether B is slower than A, and in which stage."),
    "check": ("history:check", "Find regressions in the stored history or in any series."),
    "accept": ("history:accept", "Take a new level as normal."),
    "exclude": ("history:exclude", "Leave a bad run out of the history."),
    "bisect": ("bisect:command", "Find the first slow commit and its stage."),
    "import": ("stored:import_", "Bring old CSV files and logs into the store."),
    "replay": ("replay:command", "Drive TransferQueue with a load trace."),
    "profile": ("profile:command", "Record the TransferQueue calls of any program."),
    "export": ("export:command", "Write a run, a profile or the history for another tool."),
    "analyze": ("analyze:command", "Analyse I/O traces layer by layer."),
    "serving": ("serving:command", "Read LLM serving sweeps."),
}


def build_app() -> App:
    app = App(
        name="tqperf",
        help="Where the time of a TransferQueue PUT or GET goes, and which commit made it slower.",
        version=__version__,
        result_action="return_value",
    )
    for position, (name, (function, summary)) in enumerate(COMMANDS.items()):
        app.command(f"tqperf.cli.{function}", name=name, help=summary, sort_key=position)
    return app


def invoke(arguments: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    try:
        return int(build_app()(list(arguments), exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        return _fail(InputError(str(error)), arguments)
    except TqperfError as error:
        return _fail(error, arguments)


def _fail(error: TqperfError, arguments: Sequence[str]) -> int:
    message = redact_text(str(error))
    print(f"error: {message}", file=sys.stderr)
    own = list(takewhile(lambda word: word != "--", arguments))
    if "--format=json" in own or ("--format", "json") in pairwise(own):
        print_json({"status": "failed", "errors": [message], "warnings": []})
    return error.exit_status


def main() -> NoReturn:
    """Status 1 means a regression, so nothing else may end with it, as Python and rich would have it."""
    # Collecting garbage at the default rate slows the large imports, and so does the last collection at exit.
    gc.set_threshold(100_000)
    try:
        if sys.stdout is None or sys.stderr is None:
            raise OSError("Standard output or standard error is closed. Send it to /dev/null instead")
        for stream in (sys.stdout, sys.stderr):
            cast(io.TextIOWrapper, stream).reconfigure(errors="backslashreplace")
        status = invoke(sys.argv[1:])
        sys.stdout.flush()
    except (Exception, SystemExit) as error:
        status = _last_words(error)
    gc.freeze()
    sys.exit(status)


def _last_words(error: BaseException) -> int:
    if isinstance(error, BrokenPipeError) or isinstance(error.__context__, BrokenPipeError):
        status, words = 128 + signal.SIGPIPE, ""  # the reader, such as `head`, has had enough
    elif isinstance(error, SystemExit) and isinstance(error.code, int) and error.code != 1:
        return error.code
    elif isinstance(error, OSError):
        status, words = InputError.exit_status, f"error: {error!s:.400}.\n"
    else:
        status, words = _OWN_FAULT, f"{''.join(traceback.format_exception(error))}error: This is a fault in tqperf.\n"
    with contextlib.suppress(OSError):
        os.write(2, redact_text(words).encode(errors="backslashreplace"))
    # What is still buffered would fail again as Python exits, and change the status.
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    return status
