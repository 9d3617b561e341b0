-- Only the public views, and always within one org, which is $1. A job is $2, and $3 is when it was
-- created, which keeps out the runs of an earlier job of the same id.

-- name: dates
-- The limit is twice the longest backfill, and spares reading all of a frequent job's history.
SELECT run_date, (array_agg(run_id ORDER BY ordinal DESC))[:20] AS run_ids,
    (array_agg(run_id ORDER BY ordinal DESC))[1] AS run_id,
    (array_agg(status ORDER BY ordinal DESC))[1] AS status,
    (array_agg(label ORDER BY ordinal DESC))[1] AS label
FROM (
    SELECT run_date, run_id, status, label, ordinal FROM ontick.runs
    WHERE org = $1 AND job_id = $2 AND created_at >= $3 ORDER BY ordinal DESC LIMIT 2000
) latest
GROUP BY run_date ORDER BY run_date

-- name: of_latest_date
WITH started AS (
    SELECT run_date, run_id, status, label, ordinal FROM ontick.runs
    WHERE org = $1 AND job_id = $2 AND created_at >= $3 AND started_at IS NOT NULL
    ORDER BY ordinal DESC LIMIT 200
)
SELECT * FROM started
WHERE run_date = (SELECT run_date FROM started ORDER BY ordinal DESC LIMIT 1)
ORDER BY ordinal DESC LIMIT 20

-- name: steps
-- The steps $3 of the pipeline's runs $2, oldest run first. Arrays are far quicker to read than
-- the 30,000 rows of a large grid.
SELECT pipeline_run_id, steps.*
FROM unnest($2::text[]) AS pipeline (pipeline_run_id), LATERAL (
    SELECT min(ordinal) AS ordinal, array_agg(job_id) AS job_ids, array_agg(run_id) AS run_ids,
        array_agg(status) AS statuses, array_agg(coalesce(label, 'Skipped')) AS labels
    FROM (
        SELECT ordinal, job_id, run_id, status, label FROM ontick.runs r
        WHERE org = $1 AND r.pipeline_run_id = pipeline.pipeline_run_id AND job_id = ANY ($3)
        ORDER BY ordinal
    ) in_order
) steps
WHERE ordinal IS NOT NULL ORDER BY ordinal

-- name: backfill
-- The runs of one backfill are all made at the same instant. A date that was rerun counts as its
-- rerun does.
WITH latest AS MATERIALIZED (
    SELECT run_date, status, trigger, created_at, ordinal FROM ontick.runs
    WHERE org = $1 AND job_id = $2 AND created_at >= $3 ORDER BY ordinal DESC LIMIT 2000
), dates AS (
    SELECT DISTINCT ON (run_date) run_date, status FROM latest
    WHERE run_date IN (
        SELECT run_date FROM latest
        WHERE trigger = 'backfill'
            AND created_at = (SELECT max(created_at) FROM latest WHERE trigger = 'backfill')
    )
    ORDER BY run_date, ordinal DESC
)
SELECT min(run_date) AS first_date, max(run_date) AS last_date, count(*) AS dates,
    count(*) FILTER (WHERE status = 'succeeded') AS succeeded,
    count(*) FILTER (WHERE status = 'failed') AS failed,
    count(*) FILTER (WHERE status IN ('running', 'delivery_queued', 'delivering')) AS running,
    count(*) FILTER (WHERE status IN ('pending', 'queued')) AS waiting
FROM dates HAVING count(*) > 0
