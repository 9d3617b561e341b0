"""The graph that jobs make by naming each other: its links, its cycles, and a pipeline's plan."""

from collections.abc import Callable, Iterable, Mapping, Sequence

# The fields in which a job names the jobs that come before it.
UPSTREAM_FIELDS = ("after_any", "after_all", "needs", "built_on")
MAX_STEPS = 5000
# A plan's size in pairs of "this step waits for that one".
MAX_PLAN_LINKS = 200_000

# Gives the ids of a job's neighbours in one direction, and nothing for a job that does not exist.
Neighbours = Callable[[str], Iterable[str]]


class PlanTooLarge(ValueError):
    pass


def upstream_of(job: object) -> dict[str, str]:
    """The ids of the jobs that come before this one, each with the first field that names it.

    `job` is a validated definition, a policy, or a definition as the user wrote it.
    """
    found: dict[str, str] = {}
    for field in UPSTREAM_FIELDS:
        named = job.get(field) if isinstance(job, dict) else getattr(job, field, None)
        for job_id in named if isinstance(named, list | tuple) else (named,):
            if isinstance(job_id, str):
                found.setdefault(job_id, field)
    return found


def cycle_through(
    job_id: str, downstream: Neighbours, steps: Neighbours, pipelines: Neighbours
) -> list[str] | None:
    """A cycle in running order, from the job back to itself, if there is one.

    `steps` gives a pipeline's steps, and `pipelines` the pipelines that a job is a step of. A
    pipeline starts before its steps and ends after them. The two directions are searched apart,
    so that two pipelines may share a step although one follows the other.
    """
    return _path_back(job_id, downstream, steps) or _path_back(job_id, downstream, pipelines)


def _path_back(start: str, *directions: Neighbours) -> list[str] | None:
    came_from: dict[str, str] = {}
    frontier = [start]
    for current in frontier:
        for following in sorted({each for of in directions for each in of(current)}):
            if following == start:
                path = [current]
                while path[-1] != start:
                    path.append(came_from[path[-1]])
                return [*reversed(path), start]
            if following not in came_from:
                came_from[following] = current
                frontier.append(following)
    return None


def plan(steps: Sequence[str], upstream: Neighbours) -> Mapping[str, tuple[str, ...]]:
    """For each step, the steps that it waits for, directly or through jobs that are left out.

    The graph must have no cycle. Raises PlanTooLarge.
    """
    place = {job_id: index for index, job_id in enumerate(steps)}
    nearest: dict[str, set[str]] = {}
    links = 0
    # A chain of jobs can be deeper than Python's stack, so this is a loop and not a recursion.
    stack = list(place)
    while stack:
        job_id = stack.pop()
        if job_id in nearest:
            continue
        parents = list(upstream(job_id))
        if unknown := [each for each in parents if each not in place and each not in nearest]:
            stack += [job_id, *unknown]
            continue
        nearest[job_id] = {
            step for each in parents for step in ((each,) if each in place else nearest[each])
        }
        links += len(nearest[job_id])
        if links > MAX_PLAN_LINKS:
            raise PlanTooLarge(f"a pipeline is limited to {MAX_PLAN_LINKS:,} links between steps")
    return {job_id: tuple(sorted(nearest[job_id], key=place.__getitem__)) for job_id in place}
