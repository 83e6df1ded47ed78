"""Busy, overhead and unoverlapped time, from where calls lie in time and not from their totals.

The threads' lifetimes are laid end to end on one axis. A layer's calls and the calls that may cover them (its
children, compute) are sorted along it together. From one call's start to the next's, each set is at work until the
latest end seen in that set so far.

These come from where each call lies in time. They are always cut at bucket edges.

- `busy_time`. JSON: `busy_s`. Time on a thread when: a call of the layer is open. Nested calls count once.
- `overhead_time`. JSON: `overhead_s`. Time on a thread when: the layer is busy and none of its children is.
- `unoverlapped_time`. JSON: `unoverlapped_s`. Time on a thread when: an asynchronous layer is busy and nothing in its
  family computes. `overlap` is the rest, as a share of busy time.

A *family* is a process and the workers that it forked, as DFTracer's `fork` and `start` events record them. Workers
also take their parent's epochs. Children count on the parent's own thread, except that an asynchronous child of a
synchronous parent counts anywhere in the family.

Aggregate records, counters and TransferQueue's stages say how long something took, but not when. So these three columns
are empty for a layer that holds them.

For comparison, two columns follow DFAnalyzer. `o_time` is the row's `time` less that of its children, and `u_time` is
its `time` less that of compute. Since they subtract totals, I/O that merely alternates with compute looks hidden in
`u_time`.
"""

from tqperf.errors import InputError
from tqperf.traces.buckets import cut
from tqperf.traces.engine import Connection, scalar
from tqperf.traces.layers import COMPUTE, Layering, kinds_of
from tqperf.traces.presets import Layer
from tqperf.traces.readers.events import CALL

_LONGEST_AXIS_NS = 4 * 10**18


def measure(db: Connection, layering: Layering, width: int, detailed: bool) -> list[str]:
    """Creates `measures` and returns warnings. `detailed` keeps files and epochs apart.

    A layer that holds summed records gets no rows, since nothing says when their calls ran.
    """
    db.execute("""
        CREATE TABLE measures (series INT, thread INT, bucket BIGINT, file_id INT, epoch INT,
                               busy_ns BIGINT, overhead_ns BIGINT, unoverlapped_ns BIGINT)""")
    _lay_out_threads(db)
    summed_kinds = f"SELECT kind FROM events WHERE form <> {CALL}"
    query = f"SELECT DISTINCT layer FROM members JOIN series USING (series) WHERE kind IN ({summed_kinds})"
    summed = {name for (name,) in db.execute(query).fetchall()}
    layers = [layer for layer in layering.preset.layers if layering.has(layer.name) and layer.name not in summed]
    overlapping = layering.has(COMPUTE) and COMPUTE not in summed and any(layer.asynchronous for layer in layers)
    if overlapping:
        db.execute(f"CREATE TABLE computing AS FROM {_for_family(_calls(layering, COMPUTE), 'lanes')}")
    for layer in layers:
        covers = {}
        children = layering.preset.children(layer.name)
        if children and summed.isdisjoint(child.name for child in children):
            covers["overhead"] = _children(layering, layer, children)
        if overlapping and layer.asynchronous:
            covers["unoverlapped"] = "computing"
        db.execute(f"INSERT INTO measures BY NAME {_sweep(layering, layer, covers, width, detailed)}")
    strays = """
        SELECT count(DISTINCT family) FROM measures JOIN lanes USING (thread) WHERE unoverlapped_ns > 0
        AND family NOT IN (SELECT family FROM lanes SEMI JOIN computing USING (thread))"""
    if overlapping and (count := scalar(db, strays)):
        return [
            f"{count:,} of the processes have no compute and no recorded parent that has, "
            "so all their time counts as unoverlapped"
        ]
    return []


def _lay_out_threads(db: Connection) -> None:
    """Creates `lanes`. Adding a thread's `shift` to its times puts them on the common axis."""
    db.execute("""
        CREATE TABLE lifetimes AS
        SELECT *, sum(last_ns - first_ns + 1) OVER (ORDER BY thread) AS reach
        FROM (SELECT thread, min(start_ns) AS first_ns, max(end_ns) AS last_ns FROM events GROUP BY thread)""")
    if scalar(db, "SELECT max(reach) FROM lifetimes") > _LONGEST_AXIS_NS:
        raise InputError("The threads' lifetimes add up to over a century. Check --time-resolution and the clocks.")
    db.execute("""
        CREATE TABLE lanes AS
        SELECT thread, family, first_ns, last_ns, (reach - last_ns)::BIGINT AS shift
        FROM lifetimes JOIN threads USING (thread)""")


def _calls(layering: Layering, *layers: str) -> str:
    return f"(FROM events WHERE end_ns > start_ns AND {kinds_of(*map(layering.id_of, layers))})"


def _for_family(calls: str, lanes: str) -> str:
    """`calls`, repeated for each of `lanes` in the caller's family, as far as that thread lived."""
    return f"""(
        SELECT lane.thread, greatest(start_ns, lane.first_ns) AS start_ns, least(end_ns, lane.last_ns) AS end_ns
        FROM {calls} JOIN threads USING (thread)
        JOIN {lanes} lane ON lane.family = threads.family AND start_ns < lane.last_ns AND end_ns > lane.first_ns)"""


def _children(layering: Layering, layer: Layer, children: list[Layer]) -> str:
    """The children's calls that count for each thread: its own, and its whole family's where it hands work off."""
    handed_off = [child.name for child in children if child.asynchronous and not layer.asynchronous]
    own = [child.name for child in children if child.name not in handed_off]
    parts = [f"SELECT thread, start_ns, end_ns FROM {_calls(layering, *own)}"] if own else []
    if handed_off:
        waiting = f"(FROM lanes SEMI JOIN {_calls(layering, layer.name)} USING (thread))"
        parts.append(f"FROM {_for_family(_calls(layering, *handed_off), waiting)}")
    return f"({' UNION ALL '.join(parts)})"


def _sweep(layering: Layering, layer: Layer, covers: dict[str, str], width: int, detailed: bool) -> str:
    # Cut at bucket edges first, so that no stretch of work between two starts crosses one.
    pieces = cut(_calls(layering, layer.name), width)
    # Both count from 1. Packed into one number, they sort and stream several times faster than as a struct.
    detail = ", (coalesce(file_id, 0)::BIGINT << 32) + coalesce(epoch, 0) AS detail" if detailed else ""
    unpacked = f"nullif(detail >> 32, 0) AS file_id, nullif(detail % {2**32}, 0) AS epoch,"
    sets = [f"SELECT 0::TINYINT AS kind, thread, from_ns AS start_ns, to_ns AS end_ns {detail} FROM {pieces}"]
    sets += [f"SELECT {n}::TINYINT AS kind, * FROM {source}" for n, source in enumerate(covers.values(), 1)]
    # Windows without PARTITION or ORDER stream over the sorted rows: faster than a sorting window, and in no memory.
    so_far = "OVER (ROWS UNBOUNDED PRECEDING)"
    ends = [f"if(kind = {n}, ends_at, 0)" for n in range(len(sets))]
    windows = [f"max({end}) {so_far} AS reach_{n}" for n, end in enumerate(ends)]
    windows += [f"arg_max(detail, {ends[0]}) {so_far} AS detail"] * detailed
    exposed = [
        f"sum(greatest(stops_at - greatest(starts_at, reach_{n}), 0)) AS {name}_ns" for n, name in enumerate(covers, 1)
    ]
    return f"""
        SELECT {layering.id_of(layer.name)} AS series, thread, greatest(starts_at - shift, 0) // {width} AS bucket,
               {unpacked * detailed}
               {", ".join(["sum(stops_at - starts_at) AS busy_ns", *exposed])}
        FROM (
            SELECT *, least(reach_0, next_start) AS stops_at FROM (
                SELECT thread, starts_at, lead(starts_at) OVER () AS next_start, {", ".join(windows)} FROM (
                    SELECT kind, thread, start_ns + shift AS starts_at, end_ns + shift
                        AS ends_at {", detail" * detailed}
                    FROM ({" UNION ALL BY NAME ".join(sets)}) JOIN lanes USING (thread)
                    ORDER BY starts_at {", detail" * detailed})))
        JOIN lanes USING (thread) WHERE stops_at > starts_at GROUP BY ALL"""
