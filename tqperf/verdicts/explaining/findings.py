"""What a run's numbers mean, in sentences that carry their evidence.

A run's answer has the largest. These are the kinds:

- `cost`. Says: Whether a stage goes with the `bytes`, the `values`, `both` or the `calls`. Rule: The largest scale is
  measured again with 1/128 of the length, and then with 1/16 of those samples. If under a quarter of the time is left
  at the first, the cause is the bytes, and only then is a ceiling offered as the explanation. With over three quarters
  left, it is the values or the calls. It needs `ceilings` or `hotspots`.
- `bottleneck`. Says: Which process does most of the work. Rule: It has the most CPU time, and a quarter of the call's
  time or more.
- `queue`. Says: Which request a call waited behind. Rule: `server_queue` is a tenth of the call or more.
- `sockets`. Says: That a client had more calls in flight than sockets. Rule: `socket_wait` is over a tenth of the call.
- `starved`. Says: That the reader of `stream` outruns the workers, and whether its waiting `get_meta` holds up the
  others. Rule: It does if it takes over 50 ms, and another call waits behind it for a tenth of that.
- `spikes`. Says: Why some iterations are slow. Rule: They take 1.3 times their round's median, and either a collection
  is half of the excess, or they recur at one iteration more often than chance allows.
- `collections`. Says: What the full garbage collections cost that `steady` held back. Rule: Their CPU time
  comes to a twentieth of the time of the calls or more.
- `master`. Says: What Mooncake's master did. Rule: Its counters are read in the untimed iterations.
- `master_wait`. Says: That a call waits for Mooncake's master, whether that is busy or far, and what to try. Rule: Its
  parts are a quarter of the call or more. It is busy if its CPU time is half of that.
- `small_values`. Says: What Mooncake's values cost without their bytes, at the master and in `data`, and what to try.
  Rule: They are under 64 KiB on average, `transfer` goes with the `values` or `both`, and 15% of the call is left of it
  with 1/128 of the length.
"""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tqperf.probe.stages import DATA, EMPTY, MASTER, MASTER_PARTS, SOCKET_WAIT, STEP, moves_payload, operation, role_of
from tqperf.results.rows import Cell, Iteration, OfCell
from tqperf.results.run import Run
from tqperf.stats.summary import grouped
from tqperf.units import format_bytes, format_seconds
from tqperf.verdicts.explaining.causes import BOTH, BYTES, CALLS, VALUES, Cause
from tqperf.verdicts.explaining.shares import CEILING_NAMES, PATH_NAMES, Share

_LARGE_STAGE = 0.15
LONG_QUEUE = 0.1  # of a call's time
_BUSY = 0.25  # CPU time over a call's time
_GOES_WITH = {
    BYTES: "goes with the bytes",
    VALUES: "goes with the number of values far more than with the bytes",
    BOTH: "goes with both the bytes and the number of values",
    CALLS: "is a cost of each call, whatever it moves",
}
_BLOCKING_S = 0.05  # far longer than it takes to answer that there is nothing
_SPIKE = 1.3  # times the median of its round
_CHANCE = 0.005  # of a recurrence by chance, in one cell
_LOWEST_RATE = 0.05
_MUCH_COLLECTING = 0.05  # of the time of the calls
_LONG_MASTER_WAIT = 0.25  # of a call's time
_SMALL_VALUE_BYTES = 64 * 1024


@dataclass(frozen=True, kw_only=True)
class Finding(OfCell):
    kind: str  # one of those above
    seconds: float  # of a call, that it is about
    text: str
    evidence: dict[str, Any]  # the figures that `text` rests on


@dataclass(frozen=True)
class Spikes:
    """Slow iterations that are not the host's doing: they coincide with a garbage collection, or recur at one place."""

    collecting: list[Iteration]  # a collection took at least half of their excess
    recurring: list[Iteration]  # at a place in the round that is slow in most rounds
    median_s: float

    @property
    def all(self) -> list[Iteration]:
        return self.collecting + [row for row in self.recurring if row not in self.collecting]


def findings(
    run: Run, causes: Sequence[Cause], shares: Sequence[Share], spikes: Mapping[tuple[str, ...], Spikes]
) -> list[Finding]:
    """The largest first."""
    largest = max((cell.bytes for cell in run.cells if not cell.calls), default=0)
    found = [_cost(each, shares) for each in causes if each.seconds[0] >= _LARGE_STAGE * each.cell.total_s]
    found += [finding for each in causes for finding in _small_values(each)]
    for cell in run.cells:
        found += [*_master_wait(cell), *_starved(cell, run)]
        if cell.op == STEP or (cell.bytes == largest and moves_payload(cell.op)):
            found += _bottleneck(cell)
        found += [*_queue(cell), *_sockets(cell), *_spikes(cell, spikes[cell.key], run), *_master(cell, run)]
    for cells in grouped(run.cells, lambda cell: cell.key[:3]).values():
        found += _collections(cells, run)
    return sorted(found, key=lambda each: -each.seconds)


def behind_text(behind_s: Mapping[str, float]) -> str:
    """Such as "GET_META in the controller"."""
    by_role: dict[str, float] = defaultdict(float)
    for name, seconds in behind_s.items():
        by_role[role_of(name)] += seconds
    return max(by_role, key=by_role.__getitem__).replace(" in ", " in the ")


def _finding(kind: str, cell: Cell, seconds: float, text: str, **evidence: Any) -> Finding:
    return Finding(**cell.cell_names, kind=kind, seconds=seconds, text=text, evidence=evidence)


def _name(cell: Cell) -> str:
    return f"{cell.variant}'s {operation(cell.op).label} at {cell.scale}{_payload(cell)}"


def _payload(cell: Cell) -> str:
    return f" {cell.payload}" * (cell.payload != "dense" and not cell.calls)


def _cost(cause: Cause, shares: Sequence[Share]) -> Finding:
    cell, (full_s, thin_s, few_s) = cause.cell, cause.seconds
    text = (
        f"In {_name(cell)}, {cause.stage} {_GOES_WITH[cause.goes_with]}. In the first round it took "
        f"{format_seconds(full_s)} for {format_bytes(cell.bytes)}, {format_seconds(thin_s)} for "
        f"{format_bytes(cause.thin.bytes)} in as many values"
    )
    if cause.goes_with == BYTES:
        for each in shares:
            if (*each.key, each.stage) == (*cell.key, cause.stage):
                what = f"What went {PATH_NAMES[each.path]} is at" if each.path else "That is"
                text += f". {what} {each.share:.0%} of its ceiling, the {CEILING_NAMES[each.ceiling]}"
    else:
        text += f", and {format_seconds(few_s)} for {cause.few.samples:,} of those {cell.samples:,} samples"
    text += ". Fewer, larger values would shorten it." if cause.goes_with in (VALUES, BOTH) else "."
    shapes = [
        {"samples": each.samples, "bytes": each.bytes, "seconds": seconds}
        for each, seconds in zip((cell, cause.thin, cause.few), cause.seconds, strict=True)
    ]
    return _finding("cost", cell, full_s, text, stage=cause.stage, goes_with=cause.goes_with, shapes=shapes)


def _bottleneck(cell: Cell) -> Iterator[Finding]:
    roles: dict[str, list[float]] = {}
    for process, seconds in cell.cpu_by_process_s.items():
        roles.setdefault(role_of(process), []).append(seconds)
    if not roles:
        return
    ranked = sorted(roles, key=lambda role: -sum(roles[role]))
    used = ", ".join(
        f"the {f'{len(own)} {role}s' if len(own) > 1 else role} {format_seconds(sum(own))}"
        for role in ranked
        if sum(own := roles[role]) >= 0.05 * cell.total_s or role == ranked[0]
    )
    cpu_s = sum(roles[ranked[0]])
    busiest = ranked[0] if cpu_s >= _BUSY * cell.total_s else None
    who = f"the {busiest}s do" if len(roles[ranked[0]]) > 1 else f"the {busiest} does"
    lead = f"In {_name(cell)}, {who} most of the work" if busiest else f"{_name(cell)} is mostly waiting"
    text = f"{lead}. CPU time in its {format_seconds(cell.total_s)}: {used}."
    seconds = min(cpu_s, cell.total_s) / 2  # it says less than a stage's cause does
    yield _finding("bottleneck", cell, seconds, text, process=busiest, cpu_by_process_s=cell.cpu_by_process_s)


def _queue(cell: Cell) -> Iterator[Finding]:
    waited_s, mean_s = sum(cell.behind_s.values()), statistics.fmean(t for own in cell.totals_s for t in own)
    if waited_s >= LONG_QUEUE * mean_s:
        text = (
            f"{_name(cell)} waits behind other requests for {format_seconds(waited_s)} of {format_seconds(mean_s)} "
            f"on average, most of all behind {behind_text(cell.behind_s)}, which serves one at a time."
        )
        yield _finding("queue", cell, waited_s, text, behind_s=cell.behind_s)


def _starved(cell: Cell, run: Run) -> Iterator[Finding]:
    """A request that waits for samples in the controller's one thread keeps out the writes that would bring them."""
    if not cell.op.endswith(EMPTY):
        return
    steps = run.measured[*cell.key[:3], STEP]
    tries = sum(row.calls or 0 for row in run.measured[cell.key]) / len(steps)
    text = (
        f"In {cell.variant}, the reader outruns the workers: {tries:,.1f} calls of get_meta in a step find too few "
        f"samples, and take {format_seconds(cell.total_s)} each."
    )
    others = (each for each in run.cells if each.key[:3] == cell.key[:3] and "get_meta" not in each.op)
    held = {each.op: sum(s for name, s in each.behind_s.items() if name.startswith("GET_META")) for each in others}
    op = max(held, key=held.__getitem__)
    blocks = cell.total_s > _BLOCKING_S and held[op] > LONG_QUEUE * cell.total_s
    if blocks:
        text += (
            f" Meanwhile the controller serves nobody else: {op} waits behind them for {format_seconds(held[op])} on "
            "average. Set controller.polling_mode, and let the reader ask again."
        )
    seconds = statistics.fmean(row.total_s for row in steps)  # it decides the whole step
    yield _finding("starved", cell, seconds, text, empty=tries, blocks_others=blocks, held_up_s=held[op])


def _sockets(cell: Cell) -> Iterator[Finding]:
    if (waited_s := cell.stages_s.get(SOCKET_WAIT, 0)) > LONG_QUEUE * cell.total_s:
        text = (
            f"{_name(cell)} waits {format_seconds(waited_s)} of {format_seconds(cell.total_s)} for a free socket, "
            "since a client has only a few for each server. To see whether more would help, run `tqperf tune --try "
            "env.TQ_SOCKET_POOL_SIZE=4,16,64`."
        )
        yield _finding("sockets", cell, waited_s, text)


def _spikes(cell: Cell, spikes: Spikes, run: Run) -> Iterator[Finding]:
    if not (rows := spikes.all):
        return
    mean_s = statistics.fmean(row.total_s for row in rows)
    text = (
        f"{len(rows)} of {cell.n} iterations of {_name(cell)} took {format_seconds(mean_s)} against a median of "
        f"{format_seconds(spikes.median_s)}."
    )
    pauses: dict[str, list[float]] = {}
    for row in spikes.collecting:
        name, seconds = max(row.gc_by_process_s.items(), key=lambda item: item[1])
        pauses.setdefault(role_of(name), []).append(seconds)
    if process := max(pauses, key=lambda role: sum(pauses[role]), default=None):
        which = "" if len(pauses[process]) == len(rows) else f"In {len(pauses[process])} of them, "
        pause = format_seconds(statistics.fmean(pauses[process]))
        text += f" {which}Python's garbage collector held up the {process} for {pause}."
    places = sorted({row.iteration - run.manifest.suite.get("warmup", 0) + 1 for row in spikes.recurring})
    if places:
        text += f" They recur at iteration {' and '.join(map(str, places))} of a round, so the host is not the cause."
    seconds = (mean_s - spikes.median_s) * len(rows) / cell.n
    yield _finding("spikes", cell, seconds, text, count=len(rows), gc_process=process, iterations=places)


def _collections(cells: Sequence[Cell], run: Run) -> Iterator[Finding]:
    """`cells` are the calls of one variant's workload. The longest stands for them."""
    cell = max(cells, key=lambda each: each.total_s)
    rows = [row for row in run.measured[cell.key] if row.deferred_gc_s]
    pauses = grouped((each for row in rows for each in row.deferred_gc_s.items()), lambda each: role_of(each[0]))
    # The first in a forked process takes longer, since it copies the pages that it writes to.
    added = {role: len(own) * min(seconds for _, seconds in own) / cell.n for role, own in pauses.items()}
    added_s, calls_s = sum(added.values()), sum(each.total_s for each in cells)
    if added and added_s >= _MUCH_COLLECTING * calls_s:
        process = max(added, key=added.__getitem__)
        text = (
            f"The times of {cell.variant} at {cell.scale}{_payload(cell)} leave out full garbage collections, which "
            f"came due in {len(rows)} of {cell.n} iterations, most of all in the {process}. They take at least "
            f"{format_seconds(added_s)} of CPU time for each {format_seconds(calls_s)} of calls."
        )
        yield _finding("collections", cell, added_s, text, count=len(rows), gc_process=process, cpu_s=added)


def _master(cell: Cell, run: Run) -> Iterator[Finding]:
    counted = (row for row in run.shapes if row.key == cell.key and row.counts and row.samples == cell.samples)
    counts = next((row.master_counts for row in counted), {})
    cpu_s = cell.cpu_by_process_s.get(MASTER)
    if counts and cpu_s is not None and moves_payload(cell.op):
        requests = sum(count for name, count in counts.items() if name.endswith("_requests"))
        waits = _master_parts(cell)
        waited = f"The client waited {format_seconds(sum(waits.values()))} for it."
        text = (
            f"For {_name(cell)}, Mooncake's master served {requests:,} requests with {format_seconds(cpu_s)} of CPU "
            f"time. {waited if waits else 'How long the client waited for it is not known.'}"
        )
        yield _finding("master", cell, min(cpu_s, cell.total_s) / 2, text, counts=counts, cpu_s=cpu_s)


def _master_parts(cell: Cell) -> dict[str, float]:
    return {part: seconds for part, seconds in cell.inside_s.get("transfer", {}).items() if part in MASTER_PARTS}


def _master_wait(cell: Cell) -> Iterator[Finding]:
    waits, cpu_s = _master_parts(cell), cell.cpu_by_process_s.get(MASTER)
    waited_s = sum(waits.values())
    if not waits or waited_s < _LONG_MASTER_WAIT * cell.total_s:
        return
    text = (
        f"{_name(cell)} waits for Mooncake's master for {format_seconds(waited_s)} of {format_seconds(cell.total_s)} "
        f"({' and '.join(waits)}), which a faster link for the data would not shorten. "
    )
    if cpu_s is None:
        text += "Check the round trip to the master and its load, or try another with `master_server_address`."
    elif cpu_s >= waited_s / 2:
        text += (
            f"The master used {format_seconds(cpu_s)} of CPU time, and works for each value. Send fewer, larger "
            "values, or try a master on a host of its own with `master_server_address`."
        )
    else:
        text += (
            f"The master used only {format_seconds(cpu_s)} of CPU time, so most of that is the way there and back, or "
            "a wait for a core. Try a nearer master, or one on an idle host, with `master_server_address`."
        )
    yield _finding("master_wait", cell, waited_s, text, parts_s=waits, cpu_s=cpu_s)


def _small_values(cause: Cause) -> Iterator[Finding]:
    """The other shape has as many values and next to no bytes, so its parts are what the values themselves cost."""
    cell, thin = cause.cell, cause.thin
    parts, values = thin.inside_s.get("transfer", {}), (cell.samples or 0) * (cell.fields or 0)
    is_costly = cause.goes_with in (VALUES, BOTH) and cause.seconds[1] >= _LARGE_STAGE * cell.total_s
    if cause.stage != "transfer" or DATA not in parts or not is_costly or cell.bytes >= _SMALL_VALUE_BYTES * values:
        return
    thin_s, master_s = cause.seconds[1], sum(_master_parts(thin).values())
    text = (
        f"{_name(cell)} moves {values:,} values of {format_bytes(cell.bytes // values)} on average, each an object of "
        f"its own in Mooncake. With next to no bytes they still take {format_seconds(thin_s)} of transfer: "
        f"{format_seconds(master_s)} at the master and {format_seconds(parts[DATA])} in data. Join fields into one."
    )
    if cell.transport == "tcp" and parts[DATA] > master_s:
        text += " Over TCP each is a request too, so try `tqperf tune --try env.MC_TCP_LANES_PER_PEER=1,4,16`."
    yield _finding("small_values", cell, thin_s, text, values=values, parts_s=parts)


def find_spikes(rows: Sequence[Iteration]) -> Spikes:
    """`rows` are the measured iterations of one cell."""
    rounds = grouped(rows, lambda row: row.round)
    medians = {number: statistics.median(row.total_s for row in own) for number, own in rounds.items()}
    slow = [row for row in rows if row.total_s > _SPIKE * medians[row.round]]
    collecting = [row for row in slow if 2 * sum(row.gc_by_process_s.values()) >= row.total_s - medians[row.round]]
    tried, hit, collected = (_rounds_by_place(each) for each in (rows, slow, collecting))

    def recurs(place: int) -> bool:
        if hit[place] < 2 or 2 * hit[place] <= tried[place]:
            return False
        rate = max(_LOWEST_RATE, (hit.total() - hit[place]) / max(1, tried.total() - tried[place]))
        return collected[place] == hit[place] or _tail(hit[place], tried[place], rate) * len(tried) < _CHANCE

    recurring = [row for row in slow if recurs(row.iteration)]
    return Spikes(collecting, recurring, statistics.median(row.total_s for row in rows))


def _rounds_by_place(rows: Sequence[Iteration]) -> Counter[int]:
    return Counter(place for place, _ in {(row.iteration, row.round) for row in rows})


def _tail(hits: int, tries: int, rate: float) -> float:
    return sum(math.comb(tries, n) * rate**n * (1 - rate) ** (tries - n) for n in range(hits, tries + 1))
