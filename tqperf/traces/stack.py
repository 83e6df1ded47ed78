"""Call trees, rebuilt from how each thread's calls nest, and summed by call path.

The tree is peeled a level at a time. In order of start, longest first, a call is outermost when no call before it
reaches its end; any other call lies inside the last outermost one before it.

With `--preset stack`, a call's parent is the deepest call on its thread that wholly contains it. Each path has `count`,
`time`, `child_time` (its direct children) and `self_time`, their shares of the parent and the root, and
`time_frac_job`. A function that occurs in several categories is written `cat:function`. Children that partly overlap
each other can make `self_time` negative.
"""

from collections.abc import Sequence
from typing import Any

from tqperf.errors import InputError
from tqperf.traces.engine import NS, Connection, arrow, scalar
from tqperf.traces.readers.events import CALL
from tqperf.traces.views import View

DEEPEST = 256
SEPARATOR = " > "


def call_paths(db: Connection, views: Sequence[View], job_time_s: float) -> dict[str, Any]:
    """The table `stack` for the whole job, and `stack_<view>` for each view."""
    if scalar(db, f"SELECT count(*) FROM events WHERE form <> {CALL}"):
        raise InputError(
            "The stack preset needs single calls with their own start and end, which this trace does not hold. "
            "Use --preset dynamic, or --preset tq and `tqperf export` for a profile."
        )
    _peel(db)
    # The finest grouping that any view needs, with each call's children charged to the call's own row.
    db.execute(f"""
        CREATE TABLE stacked AS
        SELECT node, thread, greatest(start_ns, 0) // {views[0].width} AS bucket, file_id, epoch, sum(count) AS count,
               sum(size) AS size, sum(time_ns) AS time_ns, coalesce(sum(child_ns), 0) AS child_ns
        FROM tree LEFT JOIN (SELECT parent_id AS id, sum(time_ns) AS child_ns FROM tree GROUP BY 1) USING (id)
        GROUP BY ALL""")
    tables = {"stack": _summed(db, "(SELECT *, 0 AS key FROM stacked)", "", job_time_s)}
    for view in views:
        tables[f"stack_{view.name}"] = _summed(db, view.keyed("stacked"), f"{view.key_columns},", job_time_s)
    return tables


def _peel(db: Connection) -> None:
    """Creates `tree`, each call with its parent and `node`, and `nodes`, each node with its path."""
    db.execute("""
        CREATE TABLE remaining AS
            SELECT row_number() OVER (ORDER BY thread, start_ns, end_ns DESC, cat, func_name, file_id, e.size) AS id,
                   NULL::BIGINT AS parent_id, 0::UBIGINT AS parent_node, hash(cat, func_name) AS label,
                   thread, file_id, epoch, start_ns, end_ns, time_ns, e.count, e.size
            FROM events e JOIN kinds USING (kind);
        CREATE TABLE labels AS
            SELECT hash(cat, func_name) AS label, cat, func_name,
                   if(count(*) OVER (PARTITION BY func_name) > 1, cat || ':', '') || func_name AS shown
            FROM (SELECT DISTINCT cat, func_name FROM kinds);
        CREATE TABLE tree AS SELECT *, 0::UBIGINT AS node FROM remaining LIMIT 0;
        CREATE TABLE nodes (node UBIGINT, parent_node UBIGINT, root_node UBIGINT, depth INT, cat TEXT, func_name TEXT,
                            path TEXT)""")
    for depth in range(DEEPEST):
        # A call that ends where another starts does not hold it, even if that one has no length.
        db.execute(f"""
            CREATE OR REPLACE TABLE level AS
                SELECT *, hash(parent_node, {depth}, label) AS node FROM remaining
                WINDOW earlier AS (PARTITION BY thread ORDER BY id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
                QUALIFY coalesce(max(end_ns) OVER earlier < greatest(end_ns, start_ns + 1), true);
            INSERT INTO tree FROM level;
            INSERT INTO nodes
                SELECT new.node, new.parent_node, coalesce(parent.root_node, new.node), {depth}, named.cat,
                       named.func_name, concat_ws('{SEPARATOR}', parent.path, named.shown)
                FROM (SELECT DISTINCT node, parent_node, label FROM level) new
                JOIN labels named USING (label)
                LEFT JOIN nodes parent ON parent.node = new.parent_node;
            CREATE OR REPLACE TABLE remaining AS
                SELECT r.* REPLACE (outer_call.id AS parent_id, outer_call.node AS parent_node)
                FROM (FROM remaining ANTI JOIN level USING (id)) r
                ASOF JOIN (FROM level WHERE end_ns > start_ns) outer_call ON r.id > outer_call.id""")
        if not scalar(db, "SELECT count(*) FROM remaining"):
            return
    raise InputError(f"Calls nest more than {DEEPEST} deep, which is the limit. Are events recorded more than once?")


def _summed(db: Connection, source: str, key_columns: str, job_time_s: float) -> Any:
    shares = ", ".join(
        f"{top}_ns / nullif({bottom}_total, 0) AS {name}_frac_{bottom}"
        for name, top in (("time", "time"), ("self_time", "self"), ("child_time", "child"))
        for bottom in ("parent", "root")
    )
    return arrow(
        db,
        f"""
        WITH sums AS (
            SELECT key, node, sum(count)::BIGINT AS count, sum(size)::BIGINT AS size, sum(time_ns) AS time_ns,
                   sum(child_ns) AS child_ns, sum(time_ns - child_ns) AS self_ns FROM {source} GROUP BY ALL
        )
        SELECT {key_columns} path, depth, cat, func_name, count, size, time_ns / {NS} AS time,
               self_ns / {NS} AS self_time, child_ns / {NS} AS child_time, {shares},
               time_ns / {NS} / nullif({job_time_s!r}::DOUBLE, 0) AS time_frac_job
        FROM sums JOIN nodes USING (node)
        LEFT JOIN (SELECT key, node AS parent_node, time_ns AS parent_total FROM sums) USING (key, parent_node)
        LEFT JOIN (SELECT key, node AS root_node, time_ns AS root_total FROM sums) USING (key, root_node)
        ORDER BY key, path, cat, node""",
    )
