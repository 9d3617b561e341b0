"""Reduces a job's definition to what scheduling depends on."""

from datetime import datetime
from hashlib import blake2b
from typing import Any

from ....events import jobs as kinds
from ....events.cron import MAX_LENGTH, CronError
from ....events.definitions import Policy
from ....events.files import is_dated
from ....events.intake import Rejection
from ....events.schedule import check_fires, schedule_of
from ....events.sql import DATE_PLACEHOLDER, query_error, uses_dates
from ....events.zones import placed
from .state import Org


def policy_of(job: kinds.Job, agent: str, *, legacy: bool = False) -> Policy:
    time_slice: Any = None
    if job.time_slice:
        days, hours = job.time_slice.days, job.time_slice.hours
        time_slice = (days, "days") if days else (hours, "hours")
    return Policy(
        kind=job.kind,
        cron=job.cron,
        agent=agent,
        missed=job.missed_policy,
        overlap=job.overlap_policy,
        metered=job.metered_by_default if job.metered is None else job.metered,
        priority=job.priority,
        retries=job.retries,
        retry_delay_seconds=job.retry_delay_seconds,
        timeout_seconds=job.timeout_seconds,
        late_after_seconds=job.late_after_seconds,
        after_any=job.after_any,
        after_all=tuple(dict.fromkeys(job.after_all)),
        needs=job.needs,
        protocol=_protocol(job),
        time_slice=time_slice,
        back_runs=job.back_runs,
        run_date=job.run_date and placed(job.run_date, job.timezone),
        run_date_end=job.run_date_end and placed(job.run_date_end, job.timezone),
        run_on_create=job.kind == "quality" if job.run_on_create is None else job.run_on_create,
        calendar=job.calendar_for(job.cron, vars(job).get("full_cron", ""), legacy=legacy),
        **_of_kind(job),
    )


def _of_kind(job: kinds.Job) -> dict[str, Any]:
    match job:
        case kinds.TaskJob() | kinds.QualityJob() | kinds.CommandJob() | kinds.DbtJob():
            return {}
        case kinds.PipelineJob():
            return {"steps": job.steps}
        case kinds.QueryJob():
            return {"query": job.query}
        case kinds.ReportJob():
            return {"query": job.query, "renders": job.renders}
        case kinds.DatagroupJob():
            return {"signal_only": not (job.sql or "").strip() and not job.files}
        case kinds.DatasetJob():
            return {"full_cron": job.full_cron, "built_on": job.built_on, **_of_table(job, "sql")}
        case kinds.ModelJob():
            return {"full_cron": job.full_cron, "cascade": job.cascade, **_of_table(job, "sql")}
        case kinds.GraphJob():
            return {"built_on": job.built_on, **_of_table(job, "nodes_sql", "edges_sql")}
        case kinds.LoadJob():
            is_replaced = job.source is not None and not job.key
            return {
                "holds_one_date": is_replaced and _uses_dates(job),
                "wait_seconds": job.wait_seconds if is_dated(job.pattern) else None,
            }
        case kinds.ArchiveJob():
            scope = repr((job.connection, job.table_name, job.date_field, job.condition))
            digest = blake2b(scope.encode(), digest_size=8).hexdigest()
            return {"keep_days": job.keep_days, "archive_scope": digest}


def _of_table(job: kinds.RefreshedJob | kinds.GraphJob, *fields: str) -> dict[str, Any]:
    for name in fields:
        if error := query_error(getattr(job, name)):
            return {"sql_error": f"{name} {error}"}
    keeps_rows = isinstance(job, kinds.RefreshedJob) and (
        job.refresh in ("snapshot", "merge") or (job.refresh == "incremental" and job.time_column)
    )
    return {"holds_one_date": not keeps_rows and _uses_dates(job)}


def _uses_dates(job: kinds.BaseJob) -> bool:
    return any(map(uses_dates, _with_placeholders(job)))


def _with_placeholders(job: kinds.BaseJob) -> list[str]:
    """Those of the job's SQL texts, and its subject, that may hold a placeholder."""
    fields = ("sql", "nodes_sql", "edges_sql", "condition", "subject")
    parts = (job, *getattr(job, "rules", ()))
    texts = (getattr(part, name, None) for part in parts for name in fields)
    return [text for text in texts if text and "${" in text]


def _protocol(job: kinds.Job) -> int:
    """The oldest version of the worker protocol in which the definition means what it says."""
    match job:
        case kinds.TaskJob():
            return 1
        case kinds.CommandJob() | kinds.DbtJob() | kinds.LoadJob():
            return 2
        case _ if job.kind != "archive" and {"key", "files", "pattern"} & job.model_fields_set:
            return 2
        case kinds.QualityJob():
            is_new = any(
                rule.type == "freshness" or "severity" in rule.model_fields_set
                for rule in job.rules
            )
        case kinds.ReportJob():
            has_new_fields = {"send_if", "body_rows", "attach"} & job.model_fields_set
            is_new = bool(has_new_fields or DATE_PLACEHOLDER.search(job.subject or ""))
        case _:
            is_new = "transaction" in job.model_fields_set or _uses_dates(job)
    return 2 if is_new or any("${params." in text for text in _with_placeholders(job)) else 1


def check_crons(policy: Policy, old: Policy | None, now: datetime, *, legacy: bool) -> None:
    """One that never fires is accepted with `legacy`, or if the job has that very one already."""
    for name in ("cron", "full_cron"):
        text = getattr(policy, name)
        if not text or (legacy and len(text) <= MAX_LENGTH):
            continue
        kept = old is not None and getattr(old, name) == text
        if old and kept and schedule_of(text, old.calendar) == schedule_of(text, policy.calendar):
            continue
        try:
            check_fires(text, policy.calendar, now)
        except CronError as error:
            raise Rejection("invalid_cron", f"job.{name}: {error}", f"job.{name}") from None


def validation_error(org: Org, policy: Policy) -> str | None:
    if policy.sql_error is not None or policy.built_on is None:
        return policy.sql_error
    model = org.jobs.get(policy.built_on)
    if model is None:
        return f"built_on names {policy.built_on!r}, and there is no such model"
    if model.policy.kind != "model":
        return f"built_on names {policy.built_on!r}, which is not a model"
    return None
