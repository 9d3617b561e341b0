"""Finds what the scheduler would save without complaint, but would then not run as meant."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...events.jobs import (
    DatagroupJob,
    DatasetJob,
    GraphJob,
    Job,
    ModelJob,
    SavedOrInline,
)
from ...events.mistakes import did_you_mean
from ...events.sql import PARAMETER_PLACEHOLDER, parameters_used, query_error
from ...infra.settings import Settings
from .dependencies import Linked, references
from .inference import sql_of
from .items import MAX_DIAGNOSTICS_SHOWN, Diagnostic, Item, Stored
from .plan import unknown_names
from .project import Project
from .schedules import fixed_offsets, forbidden_zones, has_ended, never_firing
from .sql_reads import Unparsable, tables_read
from .syntax import Steps

# The fields that name an entry of ontick.toml, each with the word for it and its section. Settings
# has a method of that word, which looks the name up for an org.
_NAMED_IN_SETTINGS = {
    "files": ("file place", "files"),
    "connection": ("connection", "connections"),
    "source": ("connection", "connections"),
    "destination": ("destination", "destinations"),
    "command": ("command", "commands"),
    "project": ("dbt project", "dbt"),
}


@dataclass
class Review:
    # `ontick check` fails on these. `apply` only warns, because the job may be added later, and
    # the workers may have another ontick.toml.
    faults: list[Diagnostic] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)


def review(project: Project, linked: Linked, stored: Stored | None, settings: Settings) -> Review:
    """`stored` is None if it is not known, and then the files are taken to be all there is."""
    found = Review(warnings=[*project.warnings, *linked.warnings])
    if stored is None:
        found.faults += unknown_names(linked.items, "query", {}, [])
        # Agents are often kept apart from a project, by whoever runs the workers.
        found.warnings += unknown_names(linked.items, "agent", {}, [])
        found.faults += forbidden_zones(linked.items, {})
        for item in linked.items:
            # A project must not start to fail its check on the day that a schedule ends.
            (found.warnings if has_ended(item) else found.faults).extend(never_firing(item))
    for item in linked.items:
        if item.job:
            _review_sql(item, item.job, found)
        elif item.query:
            found.warnings += _unparsable(item, ("sql",), item.query.sql)
    found.faults += _unknown_jobs(linked)
    found.faults += _unconfigured(linked.items, settings)
    found.warnings += _unable_to_run(linked, stored or {})
    found.warnings += _missing_parameters(linked)
    found.warnings += fixed_offsets(linked.items)
    return found


def _review_sql(item: Item, job: Job, found: Review) -> None:
    for path, sql in sql_of(job):
        if isinstance(job, DatasetJob | ModelJob | GraphJob) and (error := query_error(sql)):
            reason = f"{error}, so the job will not run{_syntax_hint(sql)}"
            found.faults.append(item.diagnostic(path, reason, line=_error_line(item, path, sql)))
        else:
            found.warnings += _unparsable(item, path, sql)


def _unparsable(item: Item, path: Steps, sql: str) -> Iterator[Diagnostic]:
    if isinstance(result := tables_read(sql), Unparsable):
        reason = f"{result.reason}, so no needs are inferred from it{_syntax_hint(sql)}"
        yield item.diagnostic(path, reason, line=_error_line(item, path, sql))


def _error_line(item: Item, path: Steps, sql: str) -> int | None:
    """The line of a syntax error, if the SQL is a file of its own."""
    result = tables_read(sql)
    return result.line if isinstance(result, Unparsable) and path[0] in item.elsewhere else None


def _syntax_hint(sql: str) -> str:
    if sql.lstrip().startswith("```"):
        return "; remove the ``` lines around the text"
    if "{{" in sql or "{%" in sql:
        return "; there are no {{ }} templates: write the table's name, or ${vars.NAME}"
    return ""


def _missing_parameters(linked: Linked) -> Iterator[Diagnostic]:
    """Parameters that neither a job nor a pipeline of it has. A run may still be given them."""
    queries = {(item.org, item.query.id): item.query.sql for item in linked.items if item.query}
    from_pipelines: dict[tuple[str, str], set[str]] = {}
    for org, jobs in linked.jobs.items():
        for pipeline in (job for job in jobs.values() if job.kind == "pipeline"):
            for step in pipeline.steps:
                from_pipelines.setdefault((org, step), set()).update(pipeline.params)
    for item in linked.items:
        if (job := item.job) is None:
            continue
        fields = vars(job)
        texts = dict(sql_of(job))
        texts["condition",] = fields.get("condition") or ""
        texts["query",] = queries.get((item.org, fields.get("query") or ""), "")
        used = {path: parameters_used(sql) for path, sql in texts.items()}
        used["subject",] = PARAMETER_PLACEHOLDER.findall(fields.get("subject") or "")
        known = job.params.keys() | from_pipelines.get((item.org, job.id), set())
        for path, names in used.items():
            for name in (name for name in names if name not in known):
                hint = did_you_mean(name, known) or f", so a run fails without --param {name}=VALUE"
                yield item.diagnostic(path, f"the job has no parameter {name!r}{hint}")


def _unknown_jobs(linked: Linked) -> Iterator[Diagnostic]:
    hints_left = MAX_DIAGNOSTICS_SHOWN
    for item in linked.items:
        jobs = linked.jobs.get(item.org, {})
        for field_name, name in references(item.job) if item.job else ():
            if name not in jobs:
                hint = did_you_mean(name, jobs) if (hints_left := hints_left - 1) >= 0 else ""
                purpose = " to come after" if field_name.startswith("after") else ""
                yield item.diagnostic((field_name,), f"there is no job {name!r}{purpose}{hint}")
            elif field_name == "built_on" and jobs[name].kind != "model":
                yield item.diagnostic(
                    (field_name,), f"{name!r} is not a model, so this will not run"
                )


def _unconfigured(items: list[Item], settings: Settings) -> Iterator[Diagnostic]:
    """Each connection, place, program or the like that the settings lack, where first named."""
    seen = set()
    for item in items:
        definition = item.job or item.query
        fields = vars(definition) if definition else {}
        names = {each: fields.get(each) for each in _NAMED_IN_SETTINGS}
        if isinstance(definition, DatagroupJob) and not definition.sql:
            del names["connection"]
        if isinstance(definition, SavedOrInline) and definition.sql:
            names["connection"] = definition.connection or "default"
        for field_name, name in names.items():
            noun, section = _NAMED_IN_SETTINGS[field_name]
            if name is None or (item.org, noun, name) in seen:
                continue
            seen.add((item.org, noun, name))
            if getattr(settings, noun.replace(" ", "_"))(item.org, name) is None:
                shared = getattr(settings, section)
                if name in shared:
                    reason = f"the {noun} {name!r} does not list {item.org} among its orgs"
                elif settings.config is None:
                    reason = f"there is no {noun} {name!r}, as there is no ontick.toml here"
                else:
                    hint = did_you_mean(name, shared)
                    reason = f"there is no {noun} {name!r} in {settings.config}{hint}"
                yield item.diagnostic((field_name,), reason)


def _unable_to_run(linked: Linked, stored: Stored) -> Iterator[Diagnostic]:
    """Drafts that have a schedule, and steps that are drafts or paused."""
    own = {item.key: item for item in linked.items}

    def is_off(org: str, job: Job, flag: str, default: bool) -> bool:
        # A put that leaves the flag out keeps the stored one, which may be newer than its file.
        given = getattr(job, flag) if (org, "job", job.id) in own else None
        return not (
            stored.get((org, "job", job.id), {}).get(flag, default) if given is None else given
        )

    def is_draft(org: str, job: Job) -> bool:
        return isinstance(job, ModelJob) and is_off(org, job, "published", False)

    advice = "add `published: true`"
    for item in linked.items:
        job = item.job
        if isinstance(job, ModelJob) and (job.cron or job.full_cron) and is_draft(item.org, job):
            yield item.diagnostic(
                ("published",), f"a draft does not fire on its schedule; {advice}"
            )
    for org, jobs in linked.jobs.items():
        for pipeline in (job for job in jobs.values() if job.kind == "pipeline"):
            for step in (jobs[name] for name in pipeline.steps if name in jobs):
                if is_draft(org, step):
                    flag, state = "published", "a draft"
                elif is_off(org, step, "active", True):
                    flag, state = "active", "paused"
                else:
                    continue
                reason = f"{step.id} is {state}, so it fails each scheduled run of {pipeline.id}"
                reason += f"; {advice}" if flag == "published" else ""
                if at_step := own.get((org, "job", step.id)):
                    yield at_step.diagnostic((flag,), reason)
                elif at_pipeline := own.get((org, "job", pipeline.id)):
                    yield at_pipeline.diagnostic(("steps",), reason)
