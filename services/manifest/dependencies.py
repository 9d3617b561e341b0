"""Relates a project's jobs: infers `needs`, expands `steps`, finds cycles and orders the puts."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from pydantic import ValidationError

from ...events.commands import QueryDefinition
from ...events.graph import upstream_of
from ...events.jobs import JOB, Job, PipelineJob, QualityJob
from .inference import Read, TableIndex
from .items import MAX_DIAGNOSTICS_SHOWN, Diagnostic, Item, Stored
from .step_selectors import Edges, Selection
from .validation import listed_steps, validate


@dataclass
class Linked:
    # In the order to send them, each as it will be stored.
    items: list[Item] = field(default_factory=list)
    # By org and id: the project's jobs, and those that are stored beside them.
    jobs: dict[str, dict[str, Job]] = field(default_factory=dict)
    mistakes: list[Diagnostic] = field(default_factory=list)
    # Those of the mistakes that are cycles.
    cycles: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)


def link(items: list[Item], stored: Stored) -> Linked:
    """`stored` is what the scheduler has saved and will keep. Only `items` are changed."""
    linked = Linked()
    for noun in ("settings", "agent", "query"):
        linked.items += (item for item in items if item.noun == noun)
    own: dict[str, list[Item]] = {}
    for item in items:
        own.setdefault(item.org, []).append(item)
    saved: dict[str, Stored] = {org: {} for org in own}
    for key, row in stored.items():
        saved.get(key[0], {})[key] = row
    for org, its_items in own.items():
        linker = _OrgLinker(its_items, saved[org], linked)
        linked.items += linker.link()
        linked.jobs[org] = linker.jobs
    return linked


def references(job: Job) -> Iterator[tuple[str, str]]:
    """Each field that names another job, with that job's id."""
    yield from ((field_name, name) for name, field_name in upstream_of(vars(job)).items())
    yield from (("steps", name) for name in (job.steps if isinstance(job, PipelineJob) else ()))


def in_order(edges: Mapping[str, Any]) -> list[str]:
    """The keys, each after those that it lists. Raises CycleError."""
    return [name for name in TopologicalSorter(edges).static_order() if name in edges]


class _OrgLinker:
    def __init__(self, items: list[Item], stored: Stored, result: Linked) -> None:
        self._result = result
        self._own = {item.id: item for item in items if item.job}
        self.jobs = {item.id: item.job for item in items if item.job}
        queries = {item.id: item.query for item in items if item.query}
        for (_, noun, name), row in stored.items():
            # A definition that this version cannot read is one of a newer scheduler's.
            with suppress(ValidationError):
                if noun == "job" and name not in self.jobs:
                    self.jobs[name] = JOB.validate_python(row["definition"])
                elif noun == "query" and name not in queries:
                    queries[name] = QueryDefinition(
                        id=name, sql=row["sql"], connection=row["connection"]
                    )
        self._upstream: Edges = {
            name: [*upstream]
            for name, job in self.jobs.items()
            if (upstream := upstream_of(vars(job)))
        }
        self._steps: Edges = {
            name: [*job.steps] for name, job in self.jobs.items() if isinstance(job, PipelineJob)
        }
        self._tables = TableIndex(self.jobs, queries)
        # For each job, the needs that were inferred for it and the read that gave each.
        self._inferred: dict[str, dict[str, Read]] = {}

    def link(self) -> list[Item]:
        selections = {
            name: Selection(item, listed_steps(item), self.jobs, self._upstream)
            for name, item in self._own.items()
            if name in self._steps
        }
        self._steps |= {name: each.named() for name, each in selections.items()}
        self._infer()
        # A `+` can be expanded only in a graph with no cycle, and the steps that it adds can
        # close new ones.
        self._break_cycles()
        for name, selection in selections.items():
            self._steps[name] = selection.expanded(self._upstream)
            self._result.mistakes += selection.mistakes
        if selections:
            self._break_cycles()
        if self._result.mistakes:
            # What `steps` stand for may be unsettled, so nothing more is said of them.
            for name in selections:
                self.jobs[name] = self.jobs[name].model_copy(update={"steps": ()})
            return [item for name, item in self._own.items() if name not in selections]
        steps = {step for names in self._steps.values() for step in names}
        # With each job put after all that it waits for, their old edges are gone before its new
        # ones come. So reversing an edge never makes a cycle on the way.
        edges = self._with_pipelines_after_steps()
        order = [*(name for name in self._own if name not in edges), *in_order(edges)]
        return [self._completed(name, name in steps) for name in order if name in self._own]

    def _infer(self) -> None:
        for name in self._own:
            if reads := self._tables.writers_read_by(self.jobs[name]):
                upstream = self._upstream.setdefault(name, [])
                self._inferred[name] = {job: reads[job] for job in sorted(reads.keys() - upstream)}
                upstream += self._inferred[name]

    def _with_pipelines_after_steps(self) -> Edges:
        waits = {name: [*self._upstream.get(name, ()), *of] for name, of in self._steps.items()}
        return self._upstream | waits

    def _with_steps_after_pipelines(self) -> Edges:
        edges = {name: [*upstream] for name, upstream in self._upstream.items()}
        for pipeline, steps in self._steps.items():
            for step in steps:
                edges.setdefault(step, []).append(pipeline)
        return edges

    def _break_cycles(self) -> None:
        """A pipeline starts before its steps and ends after them, and neither may make a cycle."""
        graphs = (self._with_pipelines_after_steps, self._with_steps_after_pipelines)
        for edges in graphs if self._steps else graphs[:1]:
            while len(self._result.cycles) <= MAX_DIAGNOSTICS_SHOWN:
                try:
                    TopologicalSorter(edges()).prepare()
                    break
                except CycleError as error:
                    self._break(error.args[1][::-1])

    def _break(self, cycle: list[str]) -> None:
        """Removes one edge. In `cycle` each job waits for the next, and the last is the first."""
        links = [*pairwise(cycle)]
        inferred = [(job, need) for job, need in links if need in self._inferred.get(job, ())]
        if inferred:
            # Which edge goes must not depend on the order of the files.
            job, need = max(inferred)
            reason = f"{need} is not added to needs, because of a cycle: {_spelt_out(cycle, job)}"
            path = self._inferred[job].pop(need).path
            self._result.warnings.append(self._own[job].diagnostic(path, reason))
            self._upstream[job].remove(need)
            return
        # Each edge as the job that has it, its field, and the job that the field names.
        written = [self._field_for(job, other) for job, other in links]
        job, field_name, other = next(
            (each for each in written if each[0] in self._own), written[0]
        )
        (self._steps if field_name == "steps" else self._upstream)[job].remove(other)
        if job in self._own:
            reason = f"makes a cycle: {_spelt_out(cycle, job)}"
            diagnostic = self._own[job].diagnostic((field_name,), reason)
            self._result.cycles.append(diagnostic)
            self._result.mistakes.append(diagnostic)

    def _field_for(self, job: str, waits_for: str) -> tuple[str, str, str]:
        if waits_for in self._upstream.get(job, ()):
            return job, upstream_of(self.jobs[job])[waits_for], waits_for
        if waits_for in self._steps.get(job, ()):
            return job, "steps", waits_for
        return waits_for, "steps", job

    def _completed(self, name: str, is_step: bool) -> Item:
        item, job, added = self._own[name], self.jobs[name], dict[str, Any]()
        if self._inferred.get(name):
            added["needs"] = [*job.needs, *self._inferred[name]]
        if name in self._steps:
            added["steps"] = self._steps[name]
        # It would otherwise run at once, before its pipeline has built the table that it checks.
        if is_step and isinstance(job, QualityJob) and job.run_on_create is None:
            added["run_on_create"] = False
        if added:
            item = replace(item, body=item.body | added)
            self._result.mistakes += validate(item)
            self.jobs[name] = item.job or job
        return item


def _spelt_out(cycle: list[str], first: str) -> str:
    start = cycle.index(first)
    names = [*cycle[start:-1], *cycle[: start + 1]]
    names[10:-1] = ["…"] if names[10:-1] else []
    return " after ".join(names)
