"""Everything that can change an analysis's result, and so everything that a checkpoint is keyed on.

- DFTracer's time unit. Comes from: Each file's `CM` record or `end` record: `NS`, `US`, `MS` or `SEC`. Where the file
  states none: Microseconds, as for DataCrumbs.
- DFTracer's aggregation interval. Comes from: `trace_interval_ms` in each process's `end` record. Where the file states
  none: The one interval that the other processes state, or else 5 s.
- The time of a Darshan job. Comes from: The header's run time, and the longest of several logs. Where the file states
  none: Logs before format 3.41 hold whole seconds, and their run time is up to two too long.

`--time-resolution` and `--aggregate-window` override the files whenever they are given, with a warning if a file
disagrees. The first and last aggregate windows are cut to the process's `start` and `end`. A file that holds two units
is refused, and one whose times are dates in another unit than it states gets a warning.

An option that cannot apply is refused. Those two, `--repair`, `--suffix` and the ignore options are for DFTracer and
DataCrumbs files, and Darshan counters have no buckets to size or slice.

Whatever is only assumed is printed under the title and listed in `assumptions[]`. An implausible assumption is also a
warning that names the option. Microseconds are implausible if the times would be dates in milliseconds or nanoseconds,
or if they are no dates in microseconds and span less than 0.1 s or more than a week. An interval is implausible if the
aggregate records do not start at multiples of it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from tqperf.errors import InputError, suggest

VIEWS = ("time_range", "proc_name", "file_name", "epoch")
# Each logical view regroups the view that it maps to.
LOGICAL_VIEWS = {
    "file_dir": "file_name",
    "file_pattern": "file_name",
    "host_name": "proc_name",
    "proc_id": "proc_name",
    "thread_id": "proc_name",
}
_SHORT_NAMES = {"time": "time_range", "process": "proc_name", "file": "file_name", "host": "host_name"}
_FLAGS = {"ignore": "--no-ignore", "ignore_files": "--ignore-file", "suffixes": "--suffix"}
_LIMITS = {"time_granularity": (1e-9, 1e9), "time_resolution": (1e-3, 1e12), "aggregate_window": (1e-9, 1e6)}


class _DefaultNumber(float):
    """Tells an option that was left out from one that was given the same value."""


class _DefaultViews(tuple[str, ...]):
    """Likewise."""


@dataclass(frozen=True, kw_only=True)
class Options:
    reader: str | None = None  # None: by each file's content
    preset: str | None = None  # a shipped name or a YAML file; None: the one that suits the reader
    views: tuple[str, ...] = _DefaultViews(["time_range"])
    logical_views: bool = False
    time_granularity: float = _DefaultNumber(1.0)  # seconds
    time_resolution: float = _DefaultNumber(1e6)  # ticks a second in DFTracer and DataCrumbs files; see `is_set`
    time_sliced: bool = False
    aggregate_window: float = _DefaultNumber(5.0)  # seconds that one DFTracer aggregate record covers; see `is_set`
    quantiles: bool = False
    epochs: bool = False
    repair: bool = False
    ignore: bool = True  # whether the preset's ignore lists apply
    ignore_files: tuple[str, ...] = ()  # added to the preset's
    suffixes: dict[str, str] | None = None  # replaces the preset's
    additional_metrics: dict[str, str] = field(default_factory=dict)  # these three add to the preset's
    unscored_metrics: tuple[str, ...] = ()
    metric_boundaries: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            if not low <= value <= high:
                raise InputError(f"--{name.replace('_', '-')} must lie between {low:g} and {high:g}, not {value:g}.")
        views = tuple(dict.fromkeys(_SHORT_NAMES.get(view, view) for view in self.views))
        for view in views:
            if view not in (*VIEWS, *LOGICAL_VIEWS):
                raise InputError(f"There is no view '{view}'. {suggest(view, (*VIEWS, *LOGICAL_VIEWS))}")
        if self.is_set("views"):
            object.__setattr__(self, "views", views)
        object.__setattr__(self, "epochs", self.epochs or "epoch" in views)

    def is_set(self, name: str) -> bool:
        """Whether somebody gave this option. A default applies only to files that state nothing."""
        value = getattr(self, name)
        if isinstance(default := getattr(Options, name), _DefaultNumber | _DefaultViews):
            return type(value) is not type(default)
        return bool(value != default)

    def refuse(self, names: Iterable[str], reason: str) -> None:
        """For options that can have no effect."""
        for name in filter(self.is_set, names):
            flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
            raise InputError(f"{flag} has no effect here: {reason}.")

    @property
    def all_views(self) -> tuple[str, ...]:
        """The views asked for, with those that other options imply."""
        views = [*self.views, "proc_name", "epoch"] if self.epochs else [*self.views, "proc_name"]
        logical = [view for view, base in LOGICAL_VIEWS.items() if self.logical_views and base in views]
        return tuple(dict.fromkeys([*views, *logical]))
