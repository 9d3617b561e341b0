-- Only the public views, and always within one org, which is $1.

-- name: projection_status
-- Offsets and lags count other orgs' records too, so they are left out.
SELECT s.checked_at, s.lag = 0 AS caught_up, s.history_since,
    (SELECT count(*) FROM ontick.refused_rows WHERE org = $1) AS refused_rows
FROM ontick.projection_status s JOIN ontick.orgs o USING (partition)
WHERE o.org = $1

-- name: command_result
SELECT * FROM ontick.command_results WHERE org = $1 AND command_id = $2 AND at >= $3 LIMIT 1

-- name: notification
SELECT * FROM ontick.notifications WHERE org = $1 AND notification_id = $2

-- name: saved_query
SELECT * FROM ontick.saved_queries WHERE org = $1 AND query_id = $2

-- name: frame
-- What every page of the console shows. An org has no row before its first command.
SELECT coalesce(o.timezone, 'UTC') AS timezone,
    o.org IS NOT NULL AND coalesce(s.checked_at < now() - interval '1 minute', true) AS unprojected,
    (
        SELECT count(*) FROM (
            SELECT FROM ontick.notifications
            WHERE org = $1 AND recipient = $2 AND read_at IS NULL LIMIT 100
        ) few
    ) AS unread
FROM (VALUES (1)) one
LEFT JOIN ontick.orgs o ON o.org = $1
LEFT JOIN ontick.projection_status s USING (partition)

-- name: job_counts
SELECT count(*) AS jobs,
    count(*) FILTER (WHERE failing) AS failing,
    count(*) FILTER (WHERE NOT active OR NOT published) AS paused
FROM ontick.jobs WHERE org = $1

-- name: unfinished_runs
SELECT count(*) AS runs FROM ontick.runs
WHERE org = $1 AND job_id = $2 AND status NOT IN ('succeeded', 'failed', 'canceled', 'skipped')

-- name: started_runs
SELECT * FROM ontick.runs
WHERE org = $1 AND status IN ('running', 'delivery_queued', 'delivering')
ORDER BY started_at, ordinal LIMIT $2

-- name: waiting_runs
SELECT * FROM ontick.run_queue
WHERE org = $1 AND status IN ('pending', 'queued') AND position > $2 LIMIT $3

-- name: quality_profile
-- The latest result for each of the latest run dates, oldest first.
SELECT * FROM ontick.quality_results
WHERE org = $1 AND job_id = $2 AND ordinal = ANY (ARRAY(
    SELECT max(ordinal) FROM ontick.quality_results
    WHERE org = $1 AND job_id = $2 AND at >= $3
    GROUP BY run_date ORDER BY run_date DESC LIMIT 60
))
ORDER BY run_date

-- name: uptime_totals
SELECT agent_id,
    sum(greatest(0, date_part('epoch', until - greatest(started_at, now() - interval '24 hours'))))
        AS day,
    sum(date_part('epoch', until - greatest(started_at, now() - interval '30 days'))) AS month
FROM ontick.agent_uptime, coalesce(stopped_at, now()) AS until
WHERE org = $1 AND until > now() - interval '30 days'
GROUP BY agent_id

-- name: busy_slots
SELECT worker, count(*) AS runs FROM ontick.runs WHERE org = $1 AND status = 'running' GROUP BY worker

-- name: waiting_runs_before
-- The cursor of the page that ends at the position $2. There is no row if that is the first page.
SELECT position FROM ontick.run_queue
WHERE org = $1 AND status IN ('pending', 'queued') AND position <= $2
ORDER BY position DESC OFFSET $3 LIMIT 1

-- name: runs_by_id
SELECT * FROM ontick.runs WHERE org = $1 AND run_id = ANY ($2)

-- name: run_sequel
-- What has come of a run since: its latest rerun, and whether its job is still there to run.
SELECT r.run_id, r.job_id, r.status, rerun.run_id AS rerun_id, rerun.status AS rerun_status,
    rerun.label AS rerun_label,
    NOT EXISTS (
        SELECT FROM ontick.jobs WHERE org = $1 AND job_id = r.job_id AND created_at <= r.created_at
    ) AS job_removed
FROM ontick.runs r
LEFT JOIN LATERAL (
    SELECT * FROM ontick.runs
    WHERE org = $1 AND job_id = r.job_id AND trigger = 'manual' AND created_at >= r.finished_at
        AND rerun_of = r.run_id AND status <> 'canceled'
    ORDER BY created_at DESC LIMIT 1
) rerun ON true
WHERE r.org = $1 AND r.run_id = $2

-- name: job_removal
SELECT job_id, actor, at FROM ontick.job_changes
WHERE org = $1 AND job_id = $2 AND change = 'deleted' ORDER BY ordinal DESC LIMIT 1

-- name: parameters
SELECT DISTINCT definition -> 'params' AS params FROM ontick.jobs
WHERE org = $1 AND job_id = ANY ($2) AND jsonb_typeof(definition -> 'params') = 'object'
