"""Carries profiling into other processes: children by their environment, Ray workers by the job's."""

import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tqperf.profiling.complaints import complain

FOLDER_VARIABLE = "TQPERF_PROFILE"
BOOT = str(Path(__file__).with_name("boot"))


def profiling_env(folder: Path, python_path: str | None) -> dict[str, str]:
    """The variables that make a new Python process record into `folder`."""
    entries = [entry for entry in python_path.split(os.pathsep) if entry != BOOT] if python_path else []
    return {FOLDER_VARIABLE: str(folder), "PYTHONPATH": os.pathsep.join([BOOT, *entries])}


def spreading_init(init: Callable[..., Any], folder: Path) -> Callable[..., Any]:
    """A `ray.init` whose job's workers record too, on a cluster that was started without profiling."""

    @functools.wraps(init)
    def init_and_spread(*args: Any, **kwargs: Any) -> Any:
        try:
            if "PYTHONPATH" in os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR", ""):
                # Ray refuses a driver that sets a variable which its submitted job has set.
                complain(f"Ray workers are not recorded: add {profiling_env(folder, None)} to the job's env_vars")
            else:
                kwargs["runtime_env"] = _runtime_env(kwargs, folder)
        except Exception as error:
            complain(f"Ray workers may not be recorded: {error!r}")
        return init(*args, **kwargs)

    return init_and_spread


def _runtime_env(arguments: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    given = dict(arguments.get("runtime_env") or getattr(arguments.get("job_config"), "runtime_env", None) or {})
    variables = dict(given.get("env_vars") or {})
    # Ray fills in ${PYTHONPATH} on each node.
    return given | {"env_vars": variables | profiling_env(folder, variables.get("PYTHONPATH", "${PYTHONPATH}"))}
