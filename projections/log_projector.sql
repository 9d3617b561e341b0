-- name: lock
-- With one writer at a time, ordinals become visible in order, and a reader's cursor skips nothing.
SELECT pg_advisory_xact_lock(hashtext('ontick.logs'))

-- name: add_chunk
-- It replaces the chunks that it overlaps, and those that are now in neither the first nor the
-- last $9 bytes.
WITH replaced AS (
    DELETE FROM ontick_logs.chunks
    WHERE run_id = $2 AND org = $1 AND attempt = $3 AND ends > $4 AND begins < $5
), cut AS (
    DELETE FROM ontick_logs.chunks
    WHERE run_id = $2 AND org = $1 AND attempt = $3
        AND begins >= $9::bigint AND ends > $9 AND ends <= $5::bigint - $9
)
INSERT INTO ontick_logs.chunks (org, run_id, attempt, begins, ends, text, is_last, at)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)

-- name: progress
SELECT partition, timestamp_ms, last_offset FROM ontick_logs.progress

-- name: advance
INSERT INTO ontick_logs.progress VALUES ($1, $2, $3)
ON CONFLICT (partition) DO UPDATE SET timestamp_ms = $2, last_offset = $3

-- name: delete_old
WITH gone AS (
    DELETE FROM ontick_logs.chunks WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM ontick_logs.chunks WHERE at < now() - $1 * interval '24 hours' LIMIT $2
    ))
    RETURNING 1
)
SELECT count(*) FROM gone

-- name: delete_without_run
-- These arrived after their org was deleted, or have outlived their run. A run may also just not
-- be projected yet, so only chunks from well before the point that the views have reached go.
DELETE FROM ontick_logs.chunks c
WHERE at < (
        SELECT min(coalesce(CASE WHEN lag = 0 THEN checked_at ELSE log_time END, '-infinity'))
        FROM ontick_data.progress
    ) - interval '5 minutes'
    AND NOT EXISTS (SELECT FROM ontick_data.runs r WHERE r.run_id = c.run_id AND r.org = c.org)
