-- name: page
-- The rows of run $2 and its steps after the cursor $4: up to $5 of them, and about $6 bytes.
SELECT * FROM (
    SELECT *, sum(octet_length(text)) OVER (ORDER BY ordinal) - octet_length(text) AS bytes_before,
        count(*) OVER () AS found
    FROM (
        SELECT * FROM (
            SELECT * FROM ontick.run_logs WHERE run_id = $2
            UNION ALL
            SELECT * FROM ontick.run_logs WHERE pipeline_run_id = $2
        ) both_kinds
        WHERE org = $1 AND ordinal > $4 AND ($3::integer IS NULL OR attempt = $3)
        ORDER BY ordinal LIMIT $5
    ) first_rows
) sized
WHERE bytes_before < $6 ORDER BY ordinal

-- name: has_ended
-- Logs and events travel apart, so a run can end before its last lines arrive. A log that has
-- begun says when it is complete, unless its worker died. One that has not may yet begin.
SELECT CASE
    WHEN r.finished_at IS NULL THEN false
    WHEN r.finished_at < now() - interval '10 seconds' THEN true
    WHEN r.kind <> 'pipeline' AND logs.complete THEN true
    ELSE r.finished_at < now() - interval '2 seconds' AND logs.complete IS NOT false
END AS has_ended
FROM ontick.runs r, LATERAL (
    SELECT bool_and((
        SELECT is_last FROM ontick.run_logs l
        WHERE l.run_id = part.run_id AND l.attempt = part.attempt ORDER BY l.ordinal DESC LIMIT 1
    )) AS complete
    FROM ontick.runs part
    WHERE (part.run_id = $2 OR part.pipeline_run_id = $2)
        AND r.finished_at >= now() - interval '10 seconds'
) logs
WHERE r.org = $1 AND r.run_id = $2

-- name: latest_run
-- A run that waits, or was skipped, has nothing to show. But with $3, one that waits comes before
-- one that has ended.
SELECT * FROM (
    (
        SELECT *, 1 AS choice FROM ontick.runs
        WHERE org = $1 AND job_id = $2 AND (started_at IS NOT NULL OR attempt > 1)
        ORDER BY ordinal DESC LIMIT 1
    )
    UNION ALL
    (SELECT *, 2 FROM ontick.runs WHERE org = $1 AND job_id = $2 ORDER BY ordinal DESC LIMIT 1)
) candidates
ORDER BY $3 AND finished_at IS NULL DESC, choice LIMIT 1
