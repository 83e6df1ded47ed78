"""Profiling as a whole: for a block of this program, or for all of a process that `tqperf profile` started.

It spreads to children by their environment, and to Ray workers by their job's.
"""

import functools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from tqperf.errors import InputError

FOLDER_VARIABLE = "TQPERF_PROFILE"
BOOT = str(Path(__file__).with_name("boot"))
_active: list[Path] = []


@contextmanager
def profile(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Record TransferQueue calls into the folder `path`, one file a process, and yield that folder.

    It covers this process, the processes started inside the block, and the workers of a `ray.init` called inside it.
    """
    if _active:
        complain(f"already recording into {_active[0]}, so {path} is not used")
        yield _active[0]
        return
    folder = make_folder(Path(path))
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        complain("Ray is already connected, so its workers are not recorded. Enter the block before ray.init")
    with ExitStack() as stack:
        for name, value in profiling_env(folder, os.environ.get("PYTHONPATH")).items():
            stack.callback(_restore, name, os.environ.get(name))
            os.environ[name] = value
        _begin(folder, stack)
        yield folder


def profile_process() -> None:
    """Record until this process ends. Called at its start-up, before the program has imported anything."""
    _begin(Path(os.environ[FOLDER_VARIABLE]), ExitStack())


def make_folder(path: Path) -> Path:
    folder = path.expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the profile's folder {folder}: {error.strerror}.") from error
    return folder


def complain(message: str) -> None:
    """A profiler's trouble is one line on stderr, and never the job's trouble."""
    with suppress(Exception):
        print(f"tqperf profile (process {os.getpid()}): {message}", file=sys.stderr)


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


def _restore(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


def _begin(folder: Path, stack: ExitStack) -> None:
    def probe(_: ModuleType) -> None:
        from tqperf.profiling.recording import Recording

        stack.callback(Recording(folder, complain).remove)

    def spread(ray: Any) -> None:
        stack.callback(setattr, ray, "init", ray.init)
        ray.init = spreading_init(ray.init, folder)

    _active.append(folder)
    stack.callback(_active.clear)
    hook = _AfterImport({"ray": spread, "transfer_queue": probe})
    sys.meta_path.insert(0, hook)
    stack.callback(sys.meta_path.remove, hook)


class _AfterImport(MetaPathFinder):
    """Acts on a package once it is imported, so that a process which never uses it pays nothing."""

    def __init__(self, actions: dict[str, Callable[[ModuleType], None]]) -> None:
        self._actions = actions
        self._finding: set[str] = set()
        for name in [name for name in actions if name in sys.modules]:
            self._act(sys.modules[name])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._actions or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = find_spec(name)
        finally:
            self._finding.remove(name)
        loader: Any = spec and spec.loader
        if hasattr(loader, "exec_module"):
            execute = loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self._act(module)

            loader.exec_module = execute_and_act
        return spec

    def _act(self, module: ModuleType) -> None:
        try:
            if action := self._actions.pop(module.__name__, None):
                action(module)
        except Exception as error:
            complain(f"{module.__name__} cannot be probed, and the job goes on without: {error!r}")
