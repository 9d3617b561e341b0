"""Writes a graph's nodes and edges together, if every edge ends at nodes."""

from ....events.jobs import GraphJob
from ..databases import Column, Database, Staged, find_column, open_database
from ..execution import Execution, Outcome, RunFailed
from ..tables.replace import replace

_END_NAMES = (
    ("source", "target"),
    ("source_id", "target_id"),
    ("src", "dst"),
    ("from", "to"),
    ("from_id", "to_id"),
)


def execute(execution: Execution[GraphJob]) -> Outcome:
    job, assignment = execution.job, execution.assignment
    with open_database(execution, job.connection) as database:
        tables = database.tables
        queries = {
            "nodes": database.enclosed(job.nodes_sql, execution, "nodes_sql"),
            "edges": database.enclosed(job.edges_sql, execution, "edges_sql"),
        }
        stem = tables.named(job.table_name)
        targets = [tables.sibling(stem, f"_{part}") for part in queries]
        with tables.writing(*targets):
            # Both queries must see one moment, or a new edge could lack its new node.
            nodes, edges = tables.stage_together(
                {part: f"SELECT * FROM {database.aliased(sql)}" for part, sql in queries.items()}
            )
            _check_ends(database, nodes, edges)
            notes = [
                replace(tables, target, staged, assignment).note
                for target, staged in zip(targets, (nodes, edges), strict=True)
            ]
    counts = f"Nodes: {nodes.row_count:,}. Edges: {edges.row_count:,}"
    return Outcome(nodes.row_count + edges.row_count, ". ".join(filter(None, [counts, *notes])))


def _check_ends(database: Database, nodes: Staged, edges: Staged) -> None:
    if not nodes.columns or len(edges.columns) < 2:
        raise RunFailed("A graph's nodes need the column id, and its edges source and target")
    node = find_column(nodes.columns, "id") or nodes.columns[0]
    for end in _ends(edges.columns):
        [(count, example)] = database.rows(
            f"SELECT count(*), min({database.as_text(f'e.{end.sql}')})"
            f" FROM {edges.table.sql} e WHERE"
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
