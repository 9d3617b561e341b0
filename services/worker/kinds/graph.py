"""Writes a graph's nodes and edges together, if every edge ends at nodes."""

from ....events.jobs import GraphJob
from ..databases import Column, Database, open_database
from ..databases.base import find_column
from ..databases.user_sql import enclosed
from ..execution import Execution, Outcome, RunFailed
from ..tables.catalog import Staged, claimed, sibling, stage
from ..tables.replace import replace_with

_END_NAMES = (
    ("source", "target"),
    ("source_id", "target_id"),
    ("src", "dst"),
    ("from", "to"),
    ("from_id", "to_id"),
)


def execute(execution: Execution[GraphJob]) -> Outcome:
    job = execution.job
    nodes_sql = f"SELECT * FROM {enclosed(job.nodes_sql, 'nodes_sql')} AS ontick_result"
    edges_sql = f"SELECT * FROM {enclosed(job.edges_sql, 'edges_sql')} AS ontick_result"
    with open_database(execution, job.connection) as database:
        stem = database.table(job.table_name)
        tables = sibling(database, stem, "_nodes"), sibling(database, stem, "_edges")
        with claimed(database, *tables), database.transaction():
            if database.dialect == "postgres":
                # Both queries must see one moment, or a new edge could lack its new node.
                database.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            nodes, edges = stage(database, "nodes", nodes_sql), stage(database, "edges", edges_sql)
            _check_ends(database, nodes, edges)
            for table, staged in zip(tables, (nodes, edges), strict=True):
                replace_with(database, table, staged)
    note = f"Nodes: {nodes.row_count:,}. Edges: {edges.row_count:,}"
    return Outcome(nodes.row_count + edges.row_count, note)


def _check_ends(database: Database, nodes: Staged, edges: Staged) -> None:
    if not nodes.columns or len(edges.columns) < 2:
        raise RunFailed("A graph's nodes need the column id, and its edges source and target")
    node = find_column(nodes.columns, "id") or nodes.columns[0]
    for end in _ends(edges.columns):
        [(count, example)] = database.rows(
            f"SELECT count(*), min(CAST(e.{end.sql} AS TEXT)) FROM {edges.table.sql} e WHERE"
            f" NOT EXISTS (SELECT 1 FROM {nodes.table.sql} n WHERE n.{node.sql} = e.{end.sql})"
        )
        if count:
            raise RunFailed(
                f"{count:,} {'edge has' if count == 1 else 'edges have'} a {end.name} that is not"
                f" a node's {node.name}, such as {'NULL' if example is None else example[:200]}"
            )


def _ends(columns: list[Column]) -> list[Column]:
    for names in _END_NAMES:
        ends = [column for name in names if (column := find_column(columns, name))]
        if len(ends) == 2:
            return ends
    return columns[:2]
