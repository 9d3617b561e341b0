-- The columns about runs are subqueries, which cost nothing unless they are selected, and spare
-- the projector an update of the job for every run.
CREATE OR REPLACE VIEW ontick.jobs AS
SELECT j.org, j.job_id, coalesce(j.definition ->> 'name', '') AS name, j.kind, j.owner, j.active,
    CASE WHEN j.kind = 'model' THEN NOT j.draft END AS published,
    j.cron, j.full_cron, j.agent, j.missed, j.overlap, j.definition, j.validation_error, j.failing,
    CASE WHEN j.active AND NOT j.draft THEN ontick.next_occurrence(j.schedule, now()) END
        AS next_run_at,
    ontick.next_run_text(j.cron, j.schedule, j.active, j.draft, o.settings ->> 'timezone')
        AS next_run_text,
    CASE WHEN j.active AND NOT j.draft THEN ontick.next_occurrence(j.full_schedule, now()) END
        AS next_full_run_at,
    ontick.next_run_text(j.full_cron, j.full_schedule, j.active, j.draft, o.settings ->> 'timezone')
        AS next_full_run_text,
    (
        SELECT coalesce(r.started_at, r.created_at) FROM ontick_data.runs r
        WHERE r.org = j.org AND r.job_id = j.job_id AND r.ordinal > j.ordinal
            AND r.label IS NOT NULL
        ORDER BY r.ordinal DESC LIMIT 1
    ) AS last_run_at,
    (
        SELECT r.status FROM ontick_data.runs r
        WHERE r.org = j.org AND r.job_id = j.job_id AND r.ordinal > j.ordinal
            AND r.label IS NOT NULL
        ORDER BY r.ordinal DESC LIMIT 1
    ) AS last_status,
    (
        SELECT r.finished_at FROM ontick_data.succeeded_runs r
        WHERE r.org = j.org AND r.job_id = j.job_id AND r.ordinal > j.ordinal
        ORDER BY r.ordinal DESC LIMIT 1
    ) AS last_success_at,
    j.created_at, j.updated_at
FROM ontick_data.jobs j
LEFT JOIN ontick_data.orgs o USING (org)
WHERE NOT j.deleted;

CREATE OR REPLACE VIEW ontick.job_changes AS
SELECT org, job_id, change, actor, at, active, draft, cron, full_cron, validation_error, ordinal
FROM ontick_data.job_changes;

CREATE OR REPLACE VIEW ontick.skipped_occurrences AS
SELECT org, job_id, reason, since, scheduled_for, run_id, at, full_refresh, parent_run_id, ordinal
FROM ontick_data.skipped_occurrences;

CREATE OR REPLACE VIEW ontick.passed_occurrences AS
SELECT org, job_id, cause, since, until, run_id, at, full_refresh, ordinal
FROM ontick_data.passed_occurrences;

CREATE OR REPLACE VIEW ontick.notifications AS
SELECT notification_id, org, job_id, kind, run_id, recipient, message, at, read_at, ordinal
FROM ontick_data.notifications;

CREATE OR REPLACE VIEW ontick.saved_queries AS
SELECT org, query_id, sql, connection, default_agent, updated_by, updated_at
FROM ontick_data.saved_queries;
