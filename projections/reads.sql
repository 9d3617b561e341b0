-- Only the public views, so that a role with SELECT on those can run all of these.

-- name: orgs
SELECT * FROM ontick.orgs WHERE ($1::text IS NULL OR org = $1) ORDER BY org

-- name: capacity
SELECT * FROM ontick.capacity WHERE org = $1

-- name: job
SELECT * FROM ontick.jobs WHERE org = $1 AND job_id = $2

-- name: jobs
-- The page is chosen first, so that the computed columns are not worked out for skipped rows.
SELECT * FROM ontick.jobs
WHERE org = $1 AND job_id = ANY (ARRAY(
    SELECT job_id FROM ontick.jobs
    WHERE org = $1
        AND ($2::text IS NULL OR kind = $2)
        AND NOT EXISTS (
            SELECT FROM unnest(string_to_array(lower($3), ' ')) AS word
            WHERE strpos(lower(job_id || ' ' || name COLLATE "default"), word) = 0
        )
        AND ($4::text IS NULL OR job_id > $4)
    ORDER BY job_id LIMIT $5 OFFSET $6
))
ORDER BY job_id

-- name: count_jobs
SELECT count(*) FROM ontick.jobs
WHERE org = $1
    AND ($2::text IS NULL OR kind = $2)
    AND NOT EXISTS (
        SELECT FROM unnest(string_to_array(lower($3), ' ')) AS word
        WHERE strpos(lower(job_id || ' ' || name COLLATE "default"), word) = 0
    )

-- name: job_ids
SELECT job_id FROM ontick.jobs WHERE org = $1 ORDER BY job_id

-- name: run
SELECT * FROM ontick.runs WHERE org = $1 AND run_id = $2

-- name: org_runs
SELECT * FROM ontick.runs
WHERE org = $1
    AND ($2::text IS NULL OR status = $2)
    AND ($3::text IS NULL OR kind = $3)
    AND ($4::text IS NULL OR trigger = $4)
    AND ($6::bigint IS NULL OR (created_at, ordinal) < ($7, $6))
ORDER BY created_at DESC, ordinal DESC LIMIT $5

-- name: job_runs
SELECT * FROM ontick.runs
WHERE org = $1 AND job_id = $7
    AND ($2::text IS NULL OR status = $2)
    AND ($3::text IS NULL OR kind = $3)
    AND ($4::text IS NULL OR trigger = $4)
    AND ($6::bigint IS NULL OR ordinal < $6)
ORDER BY ordinal DESC LIMIT $5

-- name: steps
SELECT * FROM ontick.runs WHERE org = $1 AND pipeline_run_id = $2 ORDER BY ordinal

-- name: dbt_results
SELECT * FROM ontick.dbt_results
WHERE org = $1 AND run_id = $2
    AND attempt = (SELECT max(attempt) FROM ontick.dbt_results WHERE run_id = $2)
ORDER BY position

-- name: history
SELECT * FROM ontick.run_history WHERE org = $1 AND job_id = $2 ORDER BY position

-- name: transitions
SELECT * FROM ontick.run_transitions WHERE org = $1 AND run_id = ANY ($2) ORDER BY run_id, seq

-- name: queue
SELECT * FROM ontick.run_queue WHERE org = $1 LIMIT $2 OFFSET $3

-- name: queue_counts
SELECT status, wait_reason, count(*) AS runs FROM ontick.runs
WHERE org = $1 AND status NOT IN ('succeeded', 'failed', 'canceled', 'skipped')
GROUP BY status, wait_reason ORDER BY status, wait_reason

-- name: agents
SELECT * FROM ontick.agents WHERE org = $1 ORDER BY agent_id

-- name: workers
SELECT * FROM ontick.workers WHERE org = $1 ORDER BY agent_id, worker

-- name: saved_queries
SELECT * FROM ontick.saved_queries WHERE org = $1 ORDER BY query_id

-- name: projection_status
SELECT * FROM ontick.projection_status ORDER BY partition
