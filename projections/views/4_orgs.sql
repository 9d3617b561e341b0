CREATE OR REPLACE VIEW ontick.orgs AS
SELECT org,
    settings ->> 'timezone' AS timezone,
    (settings ->> 'licensed')::boolean AS licensed,
    (settings ->> 'license_expires_at')::timestamptz AS license_expires_at,
    (settings ->> 'max_parallel')::bigint AS max_parallel,
    (settings ->> 'daily_capacity_seconds')::bigint AS daily_capacity_seconds,
    nullif(settings -> 'build_window', 'null') AS build_window,
    (settings ->> 'large_run_seconds')::bigint AS large_run_seconds,
    created_at, partition,
    coalesce((settings ->> 'local_schedules')::boolean, false) AS local_schedules,
    -- Settings that were stored before there was such a limit have the default.
    (('{"max_unfinished_runs": 200000}' || settings) ->> 'max_unfinished_runs')::bigint
        AS max_unfinished_runs
FROM ontick_data.orgs;

CREATE OR REPLACE VIEW ontick.capacity AS
SELECT o.org, o.daily_capacity_seconds AS allowance_seconds, used.seconds AS used_seconds,
    o.daily_capacity_seconds - least(used.seconds, o.daily_capacity_seconds) AS remaining_seconds
FROM ontick.orgs o
CROSS JOIN LATERAL (
    SELECT coalesce(sum(milliseconds), 0)::double precision / 1000 AS seconds
    FROM ontick_data.charges
    WHERE org = o.org AND at > now() - interval '24 hours'
) used;

CREATE OR REPLACE VIEW ontick.workers AS
SELECT org, worker, agent_id, slots, render_slots, joined_at, protocol, stalled,
    false AS all_orgs
FROM ontick_data.workers
UNION ALL
SELECT o.org, name, agent, slots, render_slots, joined_at, protocol, false, true
FROM ontick_data.orgs o JOIN ontick_data.progress USING (partition)
CROSS JOIN jsonb_to_recordset(pools) AS pool (
    name text, agent text, slots integer, render_slots integer, joined_at timestamptz,
    protocol integer
);

CREATE OR REPLACE VIEW ontick.agents AS
SELECT a.org, a.agent_id, a.kind, a.users,
    CASE WHEN a.kind = 'elastic' THEN a.state WHEN w.workers > 0 THEN 'online' ELSE 'offline' END
        AS state,
    w.workers, w.slots, a.offline_wait_seconds, a.provision_timeout_seconds, a.idle_timeout_seconds
FROM ontick_data.agents a
CROSS JOIN LATERAL (
    SELECT count(*) AS workers, coalesce(sum(slots), 0) AS slots
    FROM ontick.workers WHERE org = a.org AND agent_id = a.agent_id
) w;

CREATE OR REPLACE VIEW ontick.agent_uptime AS
SELECT org, agent_id, started_at, stopped_at,
    greatest(0, date_part('epoch', coalesce(stopped_at, now()) - started_at)) AS seconds,
    ordinal
FROM ontick_data.agent_uptime;

CREATE OR REPLACE VIEW ontick.command_results AS
SELECT org, command_id, type, actor, at, job_id, meta, ok, run_ids, code, message, field, ordinal
FROM ontick_data.command_results;

CREATE OR REPLACE VIEW ontick.quarantines AS
SELECT org, job_id, error, imposed_at, lifted_at
FROM ontick_data.quarantines;

CREATE OR REPLACE VIEW ontick.outages AS
SELECT o.org, d.since, d.until
FROM ontick_data.orgs o
JOIN ontick_data.outages d ON d.partition = o.partition AND (d.org IS NULL OR d.org = o.org);

CREATE OR REPLACE VIEW ontick.refused_rows AS
SELECT org, at, target, error, content
FROM ontick_data.refused_rows;

CREATE OR REPLACE VIEW ontick.projection_status AS
SELECT partition, next_offset, lag, log_time, last_tick_at, projected_at, checked_at,
    (SELECT history_since FROM ontick_data.retention) AS history_since
FROM ontick_data.progress;
