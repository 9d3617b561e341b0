-- Each deletion removes up to $2 rows from before the time $1, and returns how many it removed.

-- name: record_cutoff
UPDATE retention SET history_since = greatest(history_since, now() - $1 * interval '24 hours')
RETURNING now() - $1 * interval '24 hours'

-- name: runs
-- A step stays for as long as its pipeline's run does, so that a pipeline is never shown in part.
WITH gone AS (
    DELETE FROM {table} WHERE ctid = ANY (ARRAY(
        SELECT old.ctid FROM orgs o CROSS JOIN LATERAL (
            SELECT ctid FROM {table} r
            WHERE r.org = o.org AND r.created_at < $1 AND r.finished_at < $1
                AND (r.pipeline_run_id IS NULL OR NOT EXISTS (
                    SELECT FROM runs p
                    WHERE p.run_id = r.pipeline_run_id AND coalesce(p.finished_at, $1) >= $1
                ))
            ORDER BY r.created_at LIMIT $2
        ) old
        LIMIT $2
    ))
    RETURNING *
), remembered AS (
    INSERT INTO last_expired_runs AS kept
    SELECT DISTINCT ON (org, job_id) org, job_id, status = 'succeeded', ordinal, status,
        coalesce(started_at, created_at), finished_at
    FROM gone WHERE label IS NOT NULL ORDER BY org, job_id, ordinal DESC
    ON CONFLICT (org, job_id, succeeded) DO UPDATE
    SET ordinal = excluded.ordinal, status = excluded.status, began_at = excluded.began_at,
        finished_at = excluded.finished_at
    WHERE excluded.ordinal > kept.ordinal
)
SELECT count(*) FROM gone

-- name: journal
WITH gone AS (
    DELETE FROM {table} WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM {table} WHERE {time} < $1 LIMIT $2
    ))
    RETURNING 1
)
SELECT count(*) FROM gone

-- name: changes_of_deleted_jobs
-- In the order of the log, so that a job's deletion goes only with or after its other changes.
WITH gone AS (
    DELETE FROM job_changes WHERE ctid = ANY (ARRAY(
        SELECT c.ctid
        FROM (
            SELECT org, job_id, max(ordinal) AS ordinal FROM job_changes
            WHERE change = 'deleted' AND at < $1 GROUP BY org, job_id
        ) deletion
        JOIN job_changes c USING (org, job_id)
        WHERE c.ordinal <= deletion.ordinal ORDER BY c.ordinal LIMIT $2
    ))
    RETURNING 1
)
SELECT count(*) FROM gone

-- name: repeated_changes
-- A change that altered whether or when a job fires stays with the job, because `why` says who
-- paused a job and when, however long ago. What goes are the puts that each deploy repeats.
WITH gone AS (
    DELETE FROM job_changes WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM (
            SELECT ctid, state, lag(state) OVER (PARTITION BY job_id, org ORDER BY ordinal) AS before
            FROM (
                SELECT ctid, org, job_id, ordinal,
                    (change = 'deleted', active, draft, cron, full_cron, calendar, validation_error)
                        ::text
                        AS state
                FROM job_changes WHERE at < $1
            ) states
        ) changes
        WHERE state = before LIMIT $2
    ))
    RETURNING 1
)
SELECT count(*) FROM gone

-- name: deleted_jobs
-- run_history finds a deleted job's runs through its row, so that stays while any run does.
WITH gone AS (
    DELETE FROM jobs WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM jobs j
        WHERE deleted AND updated_at < $1
            AND NOT EXISTS (SELECT FROM runs r WHERE r.org = j.org AND r.job_id = j.job_id)
        LIMIT $2
    ))
    RETURNING org, job_id
), forgotten AS (
    DELETE FROM last_expired_runs r USING gone WHERE r.org = gone.org AND r.job_id = gone.job_id
)
SELECT count(*) FROM gone
