"""A pipeline's graph as graph.js takes it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

# Past this, laying a graph out takes minutes, and its links are a solid mass.
MOST_LINKS = 10_000


class Node(NamedTuple):
    href: str
    # A run's status, or blank for a step that has no run.
    status: str
    caption: str
    critical: bool = False


def drawing(plan: Mapping[str, Sequence[str]], nodes: Sequence[Node]) -> dict[str, Any] | None:
    """`nodes` is in the order of `plan`. The layout is worked out again only if `shape` changes."""
    if sum(map(len, plan.values())) > MOST_LINKS:
        return None
    place = {job_id: index for index, job_id in enumerate(plan)}
    shape = [(job_id, [place[each] for each in before]) for job_id, before in plan.items()]
    return {"shape": shape, "nodes": nodes}
