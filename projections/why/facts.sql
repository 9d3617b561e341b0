-- Only the public views, so that a role with SELECT on those can ask why.

-- name: status
SELECT now(), o.timezone, p.log_time, p.last_tick_at, p.checked_at, p.lag, p.history_since,
    coalesce(p.checked_at < now() - interval '10 seconds', true) AS unattended,
    -- A role that was granted the views one by one may lack this, which the first release had not.
    has_table_privilege('ontick.refused_rows', 'SELECT') AS sees_refused_rows
FROM (SELECT) one
LEFT JOIN ontick.orgs o ON o.org = $1
-- An org that is not here yet may be on any partition: take the one furthest behind.
LEFT JOIN LATERAL (
    SELECT * FROM ontick.projection_status
    WHERE partition = coalesce(o.partition, partition) ORDER BY lag DESC LIMIT 1
) p ON true

-- name: job
SELECT kind, missed, overlap, validation_error, definition, after_all_pending
FROM ontick.jobs WHERE org = $1 AND job_id = $2

-- name: changes
-- Only the changes that affect when the job fires, because a deploy may put it many times a day.
SELECT at, actor, deleted, active, draft, cron, full_cron, calendar::text
FROM (
    SELECT *, lag(state) OVER (ORDER BY ordinal) AS before
    FROM (
        SELECT *, change = 'deleted' AS deleted,
            (change = 'deleted', active, draft, cron, full_cron, calendar)::text AS state
        FROM ontick.job_changes WHERE org = $1 AND job_id = $2
    ) states
) changes
WHERE state IS DISTINCT FROM before ORDER BY ordinal

-- name: quarantines
SELECT * FROM ontick.quarantines
WHERE org = $1 AND (job_id IS NULL OR job_id = $2) ORDER BY imposed_at

-- name: outage
SELECT since, until FROM ontick.outages
WHERE org = $1 AND since < $2 AND until > $2 ORDER BY until LIMIT 1

-- name: rejected_put
SELECT * FROM ontick.command_results
WHERE org = $1 AND job_id = $2 AND type = 'job.put' AND NOT ok ORDER BY ordinal DESC LIMIT 1

-- name: scheduled_run
-- A run is made no earlier than its occurrence, so the job's older runs need not be read.
SELECT * FROM ontick.runs
WHERE org = $1 AND job_id = $2 AND trigger = 'schedule' AND scheduled_for BETWEEN $3 AND $4
    AND ordinal > coalesce((
        SELECT ordinal FROM ontick.runs WHERE org = $1 AND job_id = $2 AND created_at < $3
        ORDER BY ordinal DESC LIMIT 1
    ), -1)
ORDER BY scheduled_for DESC, full_refresh DESC, ordinal DESC LIMIT 1

-- name: last_run
SELECT * FROM ontick.runs WHERE org = $1 AND job_id = $2 AND created_at <= $3
ORDER BY ordinal DESC LIMIT 1

-- name: admitted_run
SELECT * FROM ontick.runs
WHERE org = $1 AND job_id = $2
    AND status IN ('queued', 'running', 'delivery_queued', 'delivering')
ORDER BY ordinal LIMIT 1

-- name: waits
SELECT wait_reason, sum(next_at - at) AS waited
FROM (
    SELECT wait_reason, at, lead(at) OVER (ORDER BY seq) AS next_at
    FROM ontick.run_transitions WHERE org = $1 AND run_id = $2
) steps
WHERE wait_reason IS NOT NULL
GROUP BY wait_reason HAVING sum(next_at - at) >= interval '1 second' ORDER BY min(at)

-- name: skip
SELECT * FROM ontick.skipped_occurrences
WHERE org = $1 AND job_id = $2 AND scheduled_for >= $3 AND coalesce(since, scheduled_for) <= $3
    AND full_refresh = $4
ORDER BY scheduled_for LIMIT 1

-- name: skipped_trigger
SELECT * FROM ontick.skipped_occurrences
WHERE org = $1 AND job_id = $2 AND scheduled_for IS NULL AND at <= $3
ORDER BY at DESC LIMIT 1

-- name: passed
SELECT * FROM ontick.passed_occurrences
WHERE org = $1 AND job_id = $2 AND until >= $3 AND since <= $3 AND full_refresh = $4
ORDER BY until LIMIT 1

-- name: refused_row
SELECT * FROM ontick.refused_rows
WHERE org = $1 AND strpos(content, '"' || $2 || '"') > 0 ORDER BY at DESC LIMIT 1

-- name: pipelines
SELECT job_id FROM ontick.jobs
WHERE org = $1 AND kind = 'pipeline' AND definition -> 'steps' ? $2 ORDER BY job_id

-- name: last_put
SELECT validation_error FROM ontick.job_changes
WHERE org = $1 AND job_id = $2 AND at <= $3 ORDER BY ordinal DESC LIMIT 1
