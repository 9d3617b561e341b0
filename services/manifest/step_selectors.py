"""Expands `+mail` and `stg_*` in a pipeline's steps."""

import fnmatch
from collections.abc import Callable, Iterable, Mapping

from ...events.jobs import Job
from ...events.mistakes import did_you_mean
from .items import Diagnostic, Item

# For each job, the ids of those that it waits for.
Edges = dict[str, list[str]]


class Selection:
    """The jobs that one pipeline's `steps` stand for."""

    def __init__(
        self, pipeline: Item, selectors: list[str], jobs: Mapping[str, Job], declared: Edges
    ) -> None:
        self._pipeline, self._jobs = pipeline, jobs
        self.mistakes: list[Diagnostic] = []
        # A job that the pipeline itself waits for, such as the datagroup that fires it, has run
        # before the pipeline starts. So neither `+` nor `*` makes it a step.
        self._before = set(with_upstream([pipeline.id], declared))
        self._matches = [
            (selector.startswith("+"), self._match(index, selector))
            for index, selector in enumerate(selectors)
        ]

    def named(self) -> list[str]:
        """The steps, less those that a `+` adds."""
        return [*dict.fromkeys(name for _, names in self._matches for name in names)]

    def expanded(self, upstream: Edges) -> list[str]:
        steps: dict[str, None] = {}
        for with_needs, names in self._matches:
            if with_needs or len(names) > 1:
                ordered = with_upstream(names, upstream, self._can_be_step)
                matched = set(names)
                names = [name for name in ordered if with_needs or name in matched]
            steps |= dict.fromkeys(names)
        return [*steps]

    def _can_be_step(self, name: str) -> bool:
        job = self._jobs.get(name)
        return job is not None and job.kind != "pipeline" and name not in self._before

    def _match(self, index: int, selector: str) -> list[str]:
        name = selector.removeprefix("+")
        if "*" in name:
            if names := sorted(filter(self._can_be_step, fnmatch.filter(self._jobs, name))):
                return names
            reason = f"no job's id matches {name!r}"
        elif name in self._jobs and self._jobs[name].kind == "pipeline":
            reason = f"{name} is a pipeline, which cannot be a step"
        elif name in self._jobs or name == selector:
            # A plain id may be that of a job which is saved later.
            return [name]
        else:
            reason = f"there is no job {name!r}{did_you_mean(name, self._jobs)}"
        self.mistakes.append(self._pipeline.diagnostic(("steps", index), reason))
        return []


def with_upstream(
    names: Iterable[str], upstream: Edges, follow: Callable[[str], bool] = lambda _: True
) -> list[str]:
    """The jobs and all that they wait for, each after what it waits for."""
    ordered, seen = [], set()
    # A chain of jobs can be deeper than Python's stack, so this is a loop and not a recursion.
    stack = [(name, False) for name in reversed([*names])]
    while stack:
        name, is_ready = stack.pop()
        if is_ready:
            ordered.append(name)
        elif name not in seen:
            seen.add(name)
            stack.append((name, True))
            stack += ((each, False) for each in reversed(upstream.get(name, ())) if follow(each))
    return ordered
