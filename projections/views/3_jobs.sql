-- The runs that can be a job's last, whether or not retention has deleted them. This is private.
CREATE OR REPLACE VIEW ontick_data.labelled_runs AS
SELECT * FROM (
    SELECT org, job_id, ordinal, status, label, coalesce(started_at, created_at) AS began_at,
        finished_at
    FROM ontick_data.runs
    UNION ALL
    SELECT org, job_id, ordinal, status, '', began_at, finished_at
    FROM ontick_data.last_expired_runs
) kept_or_expired
WHERE label IS NOT NULL;

-- The columns about runs are subqueries, which cost nothing unless they are selected, and spare
-- the projector an update of the job for every run.
CREATE OR REPLACE VIEW ontick.jobs AS
SELECT j.org, j.job_id, coalesce(j.definition ->> 'name', '') AS name, j.kind, j.owner, j.active,
    CASE WHEN j.kind = 'model' THEN NOT j.draft END AS published,
    j.cron, j.full_cron, j.agent, j.missed, j.overlap, j.definition, j.validation_error, j.failing,
    (
        SELECT ontick.next_of(s.upcoming) FROM ontick_data.schedules s
        WHERE s.calendar || E'\n' || s.cron = j.calendar || E'\n' || j.cron AND pause.text IS NULL
    ) AS next_run_at,
    coalesce(
        pause.text,
        CASE WHEN j.cron = '' THEN '—' END,
        (
            SELECT ontick.next_of_text(s.upcoming, s.ends, o.settings ->> 'timezone')
            FROM ontick_data.schedules s
            WHERE s.calendar || E'\n' || s.cron = j.calendar || E'\n' || j.cron
        ),
        'Invalid schedule — never runs'
    ) AS next_run_text,
    (
        SELECT ontick.next_of(s.upcoming) FROM ontick_data.schedules s
        WHERE s.calendar || E'\n' || s.cron = j.calendar || E'\n' || j.full_cron
            AND pause.text IS NULL
    ) AS next_full_run_at,
    coalesce(
        pause.text,
        CASE WHEN j.full_cron = '' THEN '—' END,
        (
            SELECT ontick.next_of_text(s.upcoming, s.ends, o.settings ->> 'timezone')
            FROM ontick_data.schedules s
            WHERE s.calendar || E'\n' || s.cron = j.calendar || E'\n' || j.full_cron
        ),
        'Invalid schedule — never runs'
    ) AS next_full_run_text,
    (
        SELECT r.began_at FROM ontick_data.labelled_runs r
        WHERE r.org = j.org AND r.job_id = j.job_id AND r.ordinal > j.ordinal
        ORDER BY r.ordinal DESC LIMIT 1
    ) AS last_run_at,
    (
        SELECT r.status FROM ontick_data.labelled_runs r
        WHERE r.org = j.org AND r.job_id = j.job_id AND r.ordinal > j.ordinal
        ORDER BY r.ordinal DESC LIMIT 1
    ) AS last_status,
    (
        SELECT r.finished_at FROM ontick_data.labelled_runs r
        WHERE r.org = j.org AND r.job_id = j.job_id AND r.ordinal > j.ordinal
            AND r.status = 'succeeded'
        ORDER BY r.ordinal DESC LIMIT 1
    ) AS last_success_at,
    j.created_at, j.updated_at, j.upstream,
    ARRAY(SELECT id FROM unnest(j.after_all) id WHERE id <> ALL (j.after_all_met))
        AS after_all_pending,
    nullif(j.calendar, '')::jsonb ->> 'timezone' AS timezone,
    nullif(j.calendar, '')::jsonb AS calendar,
    coalesce(
        CASE WHEN j.cron = '' THEN 'Manual only' END,
        (
            SELECT s.words FROM ontick_data.schedules s
            WHERE s.calendar || E'\n' || s.cron = j.calendar || E'\n' || j.cron
        ),
        'Invalid schedule'
    ) AS schedule_text,
    coalesce(
        CASE WHEN j.full_cron = '' THEN '—' END,
        (
            SELECT s.words FROM ontick_data.schedules s
            WHERE s.calendar || E'\n' || s.cron = j.calendar || E'\n' || j.full_cron
        ),
        'Invalid schedule'
    ) AS full_schedule_text,
    j.exact_definition
FROM ontick_data.jobs j
LEFT JOIN ontick_data.orgs o USING (org)
-- Why the job does not fire at present, if it does not. events/next_run.py uses the same words.
CROSS JOIN LATERAL (
    SELECT CASE
        WHEN NOT j.active THEN 'Paused (inactive)'
        WHEN j.draft THEN 'Paused (draft — not published)'
        -- A job's own quarantine ends when the job is deleted, though no event says so.
        WHEN EXISTS (
            SELECT FROM ontick_data.quarantines q
            WHERE q.org = j.org AND q.lifted_at IS NULL
                AND (q.job_id IS NULL OR q.job_id = j.job_id AND q.imposed_at >= j.created_at)
        ) THEN 'Paused (quarantined)'
    END AS text
) pause
WHERE NOT j.deleted;

CREATE OR REPLACE VIEW ontick.job_changes AS
SELECT org, job_id, change, actor, at, active, draft, cron, full_cron, validation_error, ordinal,
    nullif(calendar, '')::jsonb AS calendar
FROM ontick_data.job_changes;

CREATE OR REPLACE VIEW ontick.skipped_occurrences AS
SELECT org, job_id, reason, since, scheduled_for, run_id, at, full_refresh, parent_run_id, ordinal
FROM ontick_data.skipped_occurrences;

CREATE OR REPLACE VIEW ontick.passed_occurrences AS
SELECT org, job_id, cause, since, until, run_id, at, full_refresh, ordinal
FROM ontick_data.passed_occurrences;

CREATE OR REPLACE VIEW ontick.notifications AS
SELECT notification_id, org, job_id, kind, run_id, recipient, message, at, read_at, ordinal,
    log_tail
FROM ontick_data.notifications;

CREATE OR REPLACE VIEW ontick.saved_queries AS
SELECT org, query_id, sql, connection, default_agent, updated_by, updated_at
FROM ontick_data.saved_queries;
