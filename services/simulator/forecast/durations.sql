-- The median of each job's latest successes, with a report's delivery apart from its execution.
SELECT job.id, run.full_refresh,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY run.seconds) AS seconds,
    percentile_cont(0.5) WITHIN GROUP (ORDER BY run.delivery_seconds) AS delivery_seconds
FROM unnest($2::text[]) AS job (id)
CROSS JOIN LATERAL (
    SELECT full_refresh,
        extract(epoch FROM coalesce(delivery_queued_at, finished_at) - started_at)::float8 AS seconds,
        coalesce(extract(epoch FROM finished_at - delivery_started_at), 0)::float8 AS delivery_seconds
    FROM ontick.runs
    WHERE org = $1 AND job_id = job.id COLLATE "C" AND status = 'succeeded'
    ORDER BY ordinal DESC
    LIMIT 7
) run
GROUP BY job.id, run.full_refresh
