-- Names are unqualified: the session's search_path picks the set of tables.

-- name: claim
-- The lease only keeps replicas from doing the same work twice. What keeps the tables right is
-- `advance`, which fails for a writer whose offsets are out of date.
UPDATE source SET prefix = $1, lease_pid = pg_backend_pid(), lease_renewed_at = clock_timestamp()
WHERE coalesce(prefix, $1) = $1 AND (SELECT count(*) FROM migrations) = $3 AND (
    lease_renewed_at < clock_timestamp() - make_interval(secs => $2)
    OR NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = lease_pid)
)
RETURNING true

-- name: evict
-- Ends the session of a projector that froze in the middle of a COPY, where the server's own
-- time-outs do not apply.
SELECT pg_terminate_backend(a.pid)
FROM pg_stat_activity a JOIN pg_locks l USING (pid)
WHERE a.datname = current_database() AND l.relation = 'source'::regclass AND l.granted
    AND a.application_name IN ('ontick-projector', 'ontick-rebuild')
    AND a.wait_event_type = 'Client'
    AND a.query_start < clock_timestamp() - make_interval(secs => $1)

-- name: renew
UPDATE source SET lease_renewed_at = clock_timestamp()
WHERE lease_pid = pg_backend_pid() AND to_regnamespace($1) IS NOT NULL
    AND (SELECT count(*) FROM migrations) = $2
RETURNING true

-- name: add_partitions
INSERT INTO progress (partition) SELECT generate_series(0, $1 - 1)
WHERE NOT EXISTS (SELECT FROM progress)

-- name: progress
SELECT partition, next_offset, checksum, log_time, last_tick_at, pools::text FROM progress

-- name: advance
UPDATE progress p
SET next_offset = n.next_offset, checksum = n.checksum, log_time = n.log_time,
    last_tick_at = n.last_tick_at, pools = n.pools::jsonb, lag = n.lag, checked_at = now(),
    projected_at = CASE WHEN n.next_offset = n.first_offset THEN p.projected_at ELSE now() END
FROM unnest(
    $1::integer[], $2::bigint[], $3::bigint[], $4::timestamptz[], $5::timestamptz[],
    $6::text[], $7::bigint[], $8::bigint[]
) AS n (partition, next_offset, checksum, log_time, last_tick_at, pools, first_offset, lag)
WHERE p.partition = n.partition AND p.next_offset = n.first_offset

-- name: tables_of_orgs
-- Read from the catalog, so that a table that is added later cannot be forgotten.
SELECT c.oid::regclass::text FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
WHERE c.relnamespace = $1::text::regnamespace AND c.relkind = 'r' AND a.attname = 'org'
ORDER BY c.oid

-- name: revoke_tokens
-- A rebuild runs this again, and must spare the tokens of a later org of the same name.
UPDATE ontick_auth.tokens SET revoked_at = $2
WHERE org = $1 AND created_at <= $2 AND revoked_at IS NULL

-- name: delete_logs
-- As with tokens, a rebuild must spare those of a later org of the same name.
DELETE FROM ontick_logs.chunks WHERE org = $1 AND at <= $2

-- name: add_outage
INSERT INTO outages (org, partition, since, until) VALUES ($1, $2, $3, $4)

-- name: drop_open_runs
DELETE FROM open_runs WHERE run_id = ANY ($1)

-- name: take_jobs
-- One probe for each id. Planned while the table is empty, `job_id = ANY ($2)` scans the whole org.
DELETE FROM jobs WHERE ctid = ANY (ARRAY(
    SELECT (SELECT ctid FROM jobs WHERE org = $1 AND job_id = wanted) FROM unnest($2::text[]) wanted
))
RETURNING *

-- name: create_org
INSERT INTO orgs VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING

-- name: configure_org
UPDATE orgs SET settings = $2 WHERE org = $1

-- name: impose_quarantine
INSERT INTO quarantines VALUES ($1, $2, $3, $4)

-- name: lift_quarantine
UPDATE quarantines SET lifted_at = $3
WHERE org = $1 AND job_id IS NOT DISTINCT FROM $2 AND lifted_at IS NULL

-- name: rewind_charges
UPDATE charges SET at = $3 WHERE org = $1 AND ordinal < $2 AND at > $3

-- name: put_query
INSERT INTO saved_queries VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (org, query_id) DO UPDATE
SET sql = $3, connection = $4, default_agent = $5, updated_by = $6, updated_at = $7

-- name: delete_query
DELETE FROM saved_queries WHERE org = $1 AND query_id = $2

-- name: put_agent
INSERT INTO agents VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (org, agent_id) DO UPDATE
SET kind = $3, users = $4, offline_wait_seconds = $5, provision_timeout_seconds = $6,
    idle_timeout_seconds = $7

-- name: delete_agent
DELETE FROM agents WHERE org = $1 AND agent_id = $2

-- name: set_agent_state
UPDATE agents SET state = $3 WHERE org = $1 AND agent_id = $2

-- name: begin_uptime
INSERT INTO agent_uptime SELECT $1, $2, $3, $4
WHERE NOT EXISTS (SELECT FROM agent_uptime WHERE org = $1 AND agent_id = $2 AND stopped_at IS NULL)

-- name: end_uptime
UPDATE agent_uptime SET stopped_at = $3 WHERE org = $1 AND agent_id = $2 AND stopped_at IS NULL

-- name: add_worker
INSERT INTO workers VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT (org, worker) DO UPDATE
SET agent_id = $3, slots = $4, render_slots = $5, joined_at = $6, protocol = $7, stalled = false

-- name: set_worker_stalled
UPDATE workers SET stalled = $3 WHERE org = $1 AND worker = $2

-- name: resize_worker
UPDATE workers SET slots = $3, render_slots = $4 WHERE org = $1 AND worker = $2

-- name: remove_worker
DELETE FROM workers WHERE org = $1 AND worker = $2

-- name: read_notification
-- With `org || ''` and `ordinal + 0`, the only index that applies is the one on the id.
UPDATE notifications SET read_at = $4
WHERE notification_id = $2 AND org || '' = $1 AND ordinal + 0 < $3 AND read_at IS NULL
