
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA ontick;
CREATE SCHEMA ontick_auth;
CREATE SCHEMA ontick_data;
CREATE FUNCTION ontick.lowest_bit(bits bigint) RETURNS integer
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN (bit_count((((bits & (- bits)) - 1))::bit(64)))::integer;
CREATE FUNCTION ontick.next_occurrence(schedule bigint[], after timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
    AS $$
DECLARE
    at timestamp := date_trunc('minute', after AT TIME ZONE 'UTC') + interval '1 minute';
    later bigint;
BEGIN
    -- The rarest schedule, 29 February on one weekday, takes under 2,000 steps.
    FOR step IN 1..10000 LOOP
        IF (schedule[4] >> date_part('month', at)::integer) & 1 = 0 THEN
            at := date_trunc('month', at) + interval '1 month';
            CONTINUE;
        END IF;
        IF ((schedule[3] >> date_part('day', at)::integer) & 1)
            + ((schedule[5] >> date_part('dow', at)::integer) & 1) + schedule[6] < 2 THEN
            at := date_trunc('day', at) + interval '1 day';
            CONTINUE;
        END IF;
        later := schedule[2] >> date_part('hour', at)::integer;
        IF later = 0 THEN
            at := date_trunc('day', at) + interval '1 day';
            CONTINUE;
        ELSIF later & 1 = 0 THEN
            at := date_trunc('hour', at) + ontick.lowest_bit(later) * interval '1 hour';
        END IF;
        later := schedule[1] >> date_part('minute', at)::integer;
        IF later <> 0 THEN
            RETURN (at + ontick.lowest_bit(later) * interval '1 minute') AT TIME ZONE 'UTC';
        END IF;
        at := date_trunc('hour', at) + interval '1 hour';
    END LOOP;
    RETURN NULL;
END $$;
CREATE FUNCTION ontick.zoned_text(at timestamp with time zone, zone text) RETURNS text
    LANGUAGE plpgsql STABLE STRICT
    SET "TimeZone" TO 'UTC'
    AS $$
DECLARE
    in_utc text := to_char(at, '" ("HH24:MI" UTC)"');
    in_zone text;
BEGIN
    IF zone <> 'UTC' THEN
        BEGIN
            PERFORM set_config('timezone', zone, true);
        EXCEPTION WHEN invalid_parameter_value THEN
            -- A zone newer than this server's list must not break the view: UTC is still true.
            NULL;
        END;
    END IF;
    in_zone := to_char(at, 'Dy FMDD Mon, HH24:MI TZ');
    RETURN CASE WHEN in_zone LIKE '% UTC' THEN in_zone ELSE in_zone || in_utc END;
END $$;
CREATE FUNCTION ontick.next_run_text(cron text, schedule bigint[], active boolean, draft boolean, zone text) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN (NOT active) THEN 'Paused (inactive)'::text WHEN draft THEN 'Paused (draft — not published)'::text WHEN (cron = ''::text) THEN '—'::text ELSE COALESCE(ontick.zoned_text(ontick.next_occurrence(schedule, now()), zone), 'Invalid schedule — never runs'::text) END;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE ontick_data.agent_uptime (
    org text NOT NULL COLLATE pg_catalog."C",
    agent_id text NOT NULL COLLATE pg_catalog."C",
    ordinal bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    stopped_at timestamp with time zone
);
CREATE VIEW ontick.agent_uptime AS
 SELECT agent_uptime.org,
    agent_uptime.agent_id,
    agent_uptime.started_at,
    agent_uptime.stopped_at,
    GREATEST((0)::double precision, date_part('epoch'::text, (COALESCE(agent_uptime.stopped_at, now()) - agent_uptime.started_at))) AS seconds,
    agent_uptime.ordinal
   FROM ontick_data.agent_uptime;
CREATE TABLE ontick_data.agents (
    org text NOT NULL COLLATE pg_catalog."C",
    agent_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    users text[],
    offline_wait_seconds integer NOT NULL,
    provision_timeout_seconds integer NOT NULL,
    idle_timeout_seconds integer NOT NULL,
    state text DEFAULT 'stopped'::text NOT NULL
);
CREATE TABLE ontick_data.workers (
    org text NOT NULL COLLATE pg_catalog."C",
    worker text NOT NULL COLLATE pg_catalog."C",
    agent_id text NOT NULL COLLATE pg_catalog."C",
    slots integer NOT NULL,
    render_slots integer NOT NULL,
    joined_at timestamp with time zone NOT NULL
);
CREATE VIEW ontick.agents AS
 SELECT a.org,
    a.agent_id,
    a.kind,
    a.users,
        CASE
            WHEN (a.kind = 'elastic'::text) THEN a.state
            WHEN (w.workers > 0) THEN 'online'::text
            ELSE 'offline'::text
        END AS state,
    w.workers,
    w.slots,
    a.offline_wait_seconds,
    a.provision_timeout_seconds,
    a.idle_timeout_seconds
   FROM (ontick_data.agents a
     CROSS JOIN LATERAL ( SELECT count(*) AS workers,
            COALESCE(sum(workers.slots), (0)::bigint) AS slots
           FROM ontick_data.workers
          WHERE ((workers.org = a.org) AND (workers.agent_id = a.agent_id))) w);
CREATE TABLE ontick_data.orgs (
    org text NOT NULL COLLATE pg_catalog."C",
    partition integer NOT NULL,
    created_at timestamp with time zone NOT NULL,
    settings jsonb NOT NULL
);
CREATE VIEW ontick.orgs AS
 SELECT orgs.org,
    (orgs.settings ->> 'timezone'::text) AS timezone,
    ((orgs.settings ->> 'licensed'::text))::boolean AS licensed,
    ((orgs.settings ->> 'license_expires_at'::text))::timestamp with time zone AS license_expires_at,
    ((orgs.settings ->> 'max_parallel'::text))::bigint AS max_parallel,
    ((orgs.settings ->> 'daily_capacity_seconds'::text))::bigint AS daily_capacity_seconds,
    NULLIF((orgs.settings -> 'build_window'::text), 'null'::jsonb) AS build_window,
    ((orgs.settings ->> 'large_run_seconds'::text))::bigint AS large_run_seconds,
    orgs.created_at,
    orgs.partition
   FROM ontick_data.orgs;
CREATE TABLE ontick_data.charges (
    org text NOT NULL COLLATE pg_catalog."C",
    ordinal bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    milliseconds bigint NOT NULL
);
CREATE VIEW ontick.capacity AS
 SELECT o.org,
    o.daily_capacity_seconds AS allowance_seconds,
    used.seconds AS used_seconds,
    ((o.daily_capacity_seconds)::double precision - LEAST(used.seconds, (o.daily_capacity_seconds)::double precision)) AS remaining_seconds
   FROM (ontick.orgs o
     CROSS JOIN LATERAL ( SELECT ((COALESCE(sum(charges.milliseconds), (0)::numeric))::double precision / (1000)::double precision) AS seconds
           FROM ontick_data.charges
          WHERE ((charges.org = o.org) AND (charges.at > (now() - '24:00:00'::interval)))) used);
CREATE TABLE ontick_data.command_results (
    org text NOT NULL COLLATE pg_catalog."C",
    command_id text NOT NULL COLLATE pg_catalog."C",
    ordinal bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    type text NOT NULL,
    actor text NOT NULL,
    job_id text COLLATE pg_catalog."C",
    meta jsonb,
    ok boolean NOT NULL,
    run_ids text[] NOT NULL,
    code text,
    message text,
    field text
);
CREATE VIEW ontick.command_results AS
 SELECT command_results.org,
    command_results.command_id,
    command_results.type,
    command_results.actor,
    command_results.at,
    command_results.job_id,
    command_results.meta,
    command_results.ok,
    command_results.run_ids,
    command_results.code,
    command_results.message,
    command_results.field,
    command_results.ordinal
   FROM ontick_data.command_results;
CREATE TABLE ontick_data.job_changes (
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    ordinal bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    change text NOT NULL,
    actor text NOT NULL,
    active boolean NOT NULL,
    draft boolean NOT NULL,
    cron text NOT NULL,
    full_cron text NOT NULL,
    validation_error text
);
CREATE VIEW ontick.job_changes AS
 SELECT job_changes.org,
    job_changes.job_id,
    job_changes.change,
    job_changes.actor,
    job_changes.at,
    job_changes.active,
    job_changes.draft,
    job_changes.cron,
    job_changes.full_cron,
    job_changes.validation_error,
    job_changes.ordinal
   FROM ontick_data.job_changes;
CREATE TABLE ontick_data.jobs (
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    ordinal bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    kind text NOT NULL,
    owner text NOT NULL,
    agent text NOT NULL,
    missed text NOT NULL,
    overlap text NOT NULL,
    cron text NOT NULL,
    full_cron text NOT NULL,
    schedule bigint[],
    full_schedule bigint[],
    definition jsonb NOT NULL,
    validation_error text,
    active boolean NOT NULL,
    draft boolean NOT NULL,
    failing boolean NOT NULL,
    deleted boolean NOT NULL
);
CREATE TABLE ontick_data.runs (
    ordinal bigint NOT NULL,
    place bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    scheduled_for timestamp with time zone,
    run_date timestamp with time zone NOT NULL,
    run_date_end timestamp with time zone,
    cutoff timestamp with time zone,
    resumes_at timestamp with time zone,
    started_at timestamp with time zone,
    delivery_queued_at timestamp with time zone,
    delivery_started_at timestamp with time zone,
    finished_at timestamp with time zone,
    duration_seconds double precision,
    row_count bigint,
    seq integer NOT NULL,
    attempt integer NOT NULL,
    priority integer NOT NULL,
    full_refresh boolean NOT NULL,
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    trigger text NOT NULL COLLATE pg_catalog."C",
    label text,
    agent text NOT NULL,
    worker text,
    run_as text NOT NULL,
    command_id text,
    parent_run_id text,
    canceled_by text,
    wait_reason text,
    wait_message text,
    note text,
    duplicate_of text,
    error text,
    error_code text,
    steps text NOT NULL,
    step_times timestamp with time zone[] NOT NULL
)
PARTITION BY LIST (status);
CREATE TABLE ontick_data.succeeded_runs (
    ordinal bigint NOT NULL,
    place bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    scheduled_for timestamp with time zone,
    run_date timestamp with time zone NOT NULL,
    run_date_end timestamp with time zone,
    cutoff timestamp with time zone,
    resumes_at timestamp with time zone,
    started_at timestamp with time zone,
    delivery_queued_at timestamp with time zone,
    delivery_started_at timestamp with time zone,
    finished_at timestamp with time zone,
    duration_seconds double precision,
    row_count bigint,
    seq integer NOT NULL,
    attempt integer NOT NULL,
    priority integer NOT NULL,
    full_refresh boolean NOT NULL,
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    trigger text NOT NULL COLLATE pg_catalog."C",
    label text,
    agent text NOT NULL,
    worker text,
    run_as text NOT NULL,
    command_id text,
    parent_run_id text,
    canceled_by text,
    wait_reason text,
    wait_message text,
    note text,
    duplicate_of text,
    error text,
    error_code text,
    steps text NOT NULL,
    step_times timestamp with time zone[] NOT NULL
);
CREATE VIEW ontick.jobs AS
 SELECT j.org,
    j.job_id,
    COALESCE((j.definition ->> 'name'::text), ''::text) AS name,
    j.kind,
    j.owner,
    j.active,
        CASE
            WHEN (j.kind = 'model'::text) THEN (NOT j.draft)
            ELSE NULL::boolean
        END AS published,
    j.cron,
    j.full_cron,
    j.agent,
    j.missed,
    j.overlap,
    j.definition,
    j.validation_error,
    j.failing,
        CASE
            WHEN (j.active AND (NOT j.draft)) THEN ontick.next_occurrence(j.schedule, now())
            ELSE NULL::timestamp with time zone
        END AS next_run_at,
    ontick.next_run_text(j.cron, j.schedule, j.active, j.draft, (o.settings ->> 'timezone'::text)) AS next_run_text,
        CASE
            WHEN (j.active AND (NOT j.draft)) THEN ontick.next_occurrence(j.full_schedule, now())
            ELSE NULL::timestamp with time zone
        END AS next_full_run_at,
    ontick.next_run_text(j.full_cron, j.full_schedule, j.active, j.draft, (o.settings ->> 'timezone'::text)) AS next_full_run_text,
    ( SELECT COALESCE(r.started_at, r.created_at) AS "coalesce"
           FROM ontick_data.runs r
          WHERE ((r.org = j.org) AND (r.job_id = j.job_id) AND (r.ordinal > j.ordinal) AND (r.label IS NOT NULL))
          ORDER BY r.ordinal DESC
         LIMIT 1) AS last_run_at,
    ( SELECT r.status
           FROM ontick_data.runs r
          WHERE ((r.org = j.org) AND (r.job_id = j.job_id) AND (r.ordinal > j.ordinal) AND (r.label IS NOT NULL))
          ORDER BY r.ordinal DESC
         LIMIT 1) AS last_status,
    ( SELECT r.finished_at
           FROM ontick_data.succeeded_runs r
          WHERE ((r.org = j.org) AND (r.job_id = j.job_id) AND (r.ordinal > j.ordinal))
          ORDER BY r.ordinal DESC
         LIMIT 1) AS last_success_at,
    j.created_at,
    j.updated_at
   FROM (ontick_data.jobs j
     LEFT JOIN ontick_data.orgs o USING (org))
  WHERE (NOT j.deleted);
CREATE TABLE ontick_data.notifications (
    org text NOT NULL COLLATE pg_catalog."C",
    notification_id text NOT NULL COLLATE pg_catalog."C",
    ordinal bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    job_id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    run_id text,
    recipient text NOT NULL,
    message text NOT NULL,
    read_at timestamp with time zone
);
CREATE VIEW ontick.notifications AS
 SELECT notifications.notification_id,
    notifications.org,
    notifications.job_id,
    notifications.kind,
    notifications.run_id,
    notifications.recipient,
    notifications.message,
    notifications.at,
    notifications.read_at,
    notifications.ordinal
   FROM ontick_data.notifications;
CREATE TABLE ontick_data.outages (
    partition integer NOT NULL,
    since timestamp with time zone NOT NULL,
    until timestamp with time zone NOT NULL
);
CREATE VIEW ontick.outages AS
 SELECT o.org,
    d.since,
    d.until
   FROM (ontick_data.orgs o
     JOIN ontick_data.outages d USING (partition));
CREATE TABLE ontick_data.passed_occurrences (
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    ordinal bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    cause text NOT NULL,
    since timestamp with time zone NOT NULL,
    until timestamp with time zone NOT NULL,
    run_id text,
    full_refresh boolean NOT NULL
);
CREATE VIEW ontick.passed_occurrences AS
 SELECT passed_occurrences.org,
    passed_occurrences.job_id,
    passed_occurrences.cause,
    passed_occurrences.since,
    passed_occurrences.until,
    passed_occurrences.run_id,
    passed_occurrences.at,
    passed_occurrences.full_refresh,
    passed_occurrences.ordinal
   FROM ontick_data.passed_occurrences;
CREATE TABLE ontick_data.progress (
    partition integer NOT NULL,
    next_offset bigint DEFAULT 0 NOT NULL,
    checksum bigint,
    lag bigint DEFAULT 0 NOT NULL,
    log_time timestamp with time zone,
    last_tick_at timestamp with time zone,
    projected_at timestamp with time zone,
    checked_at timestamp with time zone
);
CREATE VIEW ontick.projection_status AS
 SELECT progress.partition,
    progress.next_offset,
    progress.lag,
    progress.log_time,
    progress.last_tick_at,
    progress.projected_at,
    progress.checked_at
   FROM ontick_data.progress;
CREATE TABLE ontick_data.quality_results (
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    ordinal bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    run_id text NOT NULL,
    attempt integer NOT NULL,
    run_date timestamp with time zone NOT NULL,
    run_date_end timestamp with time zone,
    report jsonb NOT NULL
);
CREATE VIEW ontick.quality_results AS
 SELECT quality_results.org,
    quality_results.job_id,
    quality_results.run_id,
    quality_results.attempt,
    quality_results.run_date,
    quality_results.run_date_end,
    quality_results.at,
    ((quality_results.report -> 'row_count'::text))::bigint AS row_count,
    (NOT jsonb_path_exists(quality_results.report, '$."rules"[*]?(@."passed" == false)'::jsonpath)) AS passed,
    (quality_results.report -> 'columns'::text) AS columns,
    (quality_results.report -> 'rules'::text) AS rules,
    quality_results.ordinal
   FROM ontick_data.quality_results;
CREATE TABLE ontick_data.quarantines (
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text COLLATE pg_catalog."C",
    error text NOT NULL,
    imposed_at timestamp with time zone NOT NULL,
    lifted_at timestamp with time zone
);
CREATE VIEW ontick.quarantines AS
 SELECT quarantines.org,
    quarantines.job_id,
    quarantines.error,
    quarantines.imposed_at,
    quarantines.lifted_at
   FROM ontick_data.quarantines;
CREATE VIEW ontick.runs AS
 SELECT runs.org,
    runs.job_id,
    runs.kind,
    runs.run_id,
    runs.agent,
    runs.worker,
    runs.seq,
    runs.updated_at,
    runs.status,
    runs.label,
    runs.attempt,
    runs.trigger,
    runs.run_as,
    runs.command_id,
    runs.parent_run_id,
    runs.canceled_by,
    runs.full_refresh,
    runs.scheduled_for,
    runs.run_date,
    runs.run_date_end,
    runs.cutoff,
    runs.wait_reason,
    runs.wait_message,
    runs.resumes_at,
    runs.created_at,
    runs.started_at,
    runs.delivery_queued_at,
    runs.delivery_started_at,
    runs.finished_at,
    runs.duration_seconds,
    runs.row_count,
    runs.note,
    runs.duplicate_of,
    runs.error,
    runs.error_code,
    runs.ordinal
   FROM ontick_data.runs;
CREATE VIEW ontick.run_history AS
 SELECT j.org,
    j.job_id,
    r."position",
    r.kind,
    r.run_id,
    r.agent,
    r.worker,
    r.seq,
    r.updated_at,
    r.status,
    r.label,
    r.attempt,
    r.trigger,
    r.run_as,
    r.command_id,
    r.parent_run_id,
    r.canceled_by,
    r.full_refresh,
    r.scheduled_for,
    r.run_date,
    r.run_date_end,
    r.cutoff,
    r.wait_reason,
    r.wait_message,
    r.resumes_at,
    r.created_at,
    r.started_at,
    r.delivery_queued_at,
    r.delivery_started_at,
    r.finished_at,
    r.duration_seconds,
    r.row_count,
    r.note,
    r.duplicate_of,
    r.error,
    r.error_code,
    r.ordinal
   FROM (ontick_data.jobs j
     CROSS JOIN LATERAL ( SELECT row_number() OVER (ORDER BY latest.ordinal DESC) AS "position",
            latest.org,
            latest.job_id,
            latest.kind,
            latest.run_id,
            latest.agent,
            latest.worker,
            latest.seq,
            latest.updated_at,
            latest.status,
            latest.label,
            latest.attempt,
            latest.trigger,
            latest.run_as,
            latest.command_id,
            latest.parent_run_id,
            latest.canceled_by,
            latest.full_refresh,
            latest.scheduled_for,
            latest.run_date,
            latest.run_date_end,
            latest.cutoff,
            latest.wait_reason,
            latest.wait_message,
            latest.resumes_at,
            latest.created_at,
            latest.started_at,
            latest.delivery_queued_at,
            latest.delivery_started_at,
            latest.finished_at,
            latest.duration_seconds,
            latest.row_count,
            latest.note,
            latest.duplicate_of,
            latest.error,
            latest.error_code,
            latest.ordinal
           FROM ( SELECT runs.org,
                    runs.job_id,
                    runs.kind,
                    runs.run_id,
                    runs.agent,
                    runs.worker,
                    runs.seq,
                    runs.updated_at,
                    runs.status,
                    runs.label,
                    runs.attempt,
                    runs.trigger,
                    runs.run_as,
                    runs.command_id,
                    runs.parent_run_id,
                    runs.canceled_by,
                    runs.full_refresh,
                    runs.scheduled_for,
                    runs.run_date,
                    runs.run_date_end,
                    runs.cutoff,
                    runs.wait_reason,
                    runs.wait_message,
                    runs.resumes_at,
                    runs.created_at,
                    runs.started_at,
                    runs.delivery_queued_at,
                    runs.delivery_started_at,
                    runs.finished_at,
                    runs.duration_seconds,
                    runs.row_count,
                    runs.note,
                    runs.duplicate_of,
                    runs.error,
                    runs.error_code,
                    runs.ordinal
                   FROM ontick.runs
                  WHERE ((runs.org = j.org) AND (runs.job_id = j.job_id) AND (runs.label IS NOT NULL))
                  ORDER BY runs.ordinal DESC
                 LIMIT 50) latest) r);
CREATE TABLE ontick_data.open_runs (
    ordinal bigint NOT NULL,
    place bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    scheduled_for timestamp with time zone,
    run_date timestamp with time zone NOT NULL,
    run_date_end timestamp with time zone,
    cutoff timestamp with time zone,
    resumes_at timestamp with time zone,
    started_at timestamp with time zone,
    delivery_queued_at timestamp with time zone,
    delivery_started_at timestamp with time zone,
    finished_at timestamp with time zone,
    duration_seconds double precision,
    row_count bigint,
    seq integer NOT NULL,
    attempt integer NOT NULL,
    priority integer NOT NULL,
    full_refresh boolean NOT NULL,
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    trigger text NOT NULL COLLATE pg_catalog."C",
    label text,
    agent text NOT NULL,
    worker text,
    run_as text NOT NULL,
    command_id text,
    parent_run_id text,
    canceled_by text,
    wait_reason text,
    wait_message text,
    note text,
    duplicate_of text,
    error text,
    error_code text,
    steps text NOT NULL,
    step_times timestamp with time zone[] NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='2000');
CREATE VIEW ontick.run_queue AS
 SELECT open_runs.org,
    row_number() OVER (PARTITION BY open_runs.org ORDER BY open_runs.priority DESC, open_runs.place, open_runs.ordinal ROWS UNBOUNDED PRECEDING) AS "position",
    open_runs.priority,
    open_runs.job_id,
    open_runs.kind,
    open_runs.run_id,
    open_runs.agent,
    open_runs.worker,
    open_runs.seq,
    open_runs.updated_at,
    open_runs.status,
    open_runs.label,
    open_runs.attempt,
    open_runs.trigger,
    open_runs.run_as,
    open_runs.command_id,
    open_runs.parent_run_id,
    open_runs.canceled_by,
    open_runs.full_refresh,
    open_runs.scheduled_for,
    open_runs.run_date,
    open_runs.run_date_end,
    open_runs.cutoff,
    open_runs.wait_reason,
    open_runs.wait_message,
    open_runs.resumes_at,
    open_runs.created_at,
    open_runs.started_at,
    open_runs.delivery_queued_at,
    open_runs.delivery_started_at,
    open_runs.finished_at,
    open_runs.duration_seconds,
    open_runs.row_count,
    open_runs.note,
    open_runs.duplicate_of,
    open_runs.error,
    open_runs.error_code,
    open_runs.ordinal
   FROM ontick_data.open_runs
  ORDER BY open_runs.org, open_runs.priority DESC, open_runs.place, open_runs.ordinal;
CREATE VIEW ontick.run_transitions AS
 SELECT r.org,
    r.job_id,
    r.run_id,
    (step.seq)::integer AS seq,
    split_part(step.word, ':'::text, 1) AS status,
    NULLIF(split_part(step.word, ':'::text, 2), ''::text) AS wait_reason,
    step.at
   FROM ontick_data.runs r,
    LATERAL UNNEST(string_to_array(r.steps, ' '::text), r.step_times) WITH ORDINALITY step(word, at, seq);
CREATE TABLE ontick_data.saved_queries (
    org text NOT NULL COLLATE pg_catalog."C",
    query_id text NOT NULL COLLATE pg_catalog."C",
    sql text NOT NULL,
    connection text NOT NULL,
    default_agent text,
    updated_by text NOT NULL,
    updated_at timestamp with time zone NOT NULL
);
CREATE VIEW ontick.saved_queries AS
 SELECT saved_queries.org,
    saved_queries.query_id,
    saved_queries.sql,
    saved_queries.connection,
    saved_queries.default_agent,
    saved_queries.updated_by,
    saved_queries.updated_at
   FROM ontick_data.saved_queries;
CREATE TABLE ontick_data.skipped_occurrences (
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    ordinal bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    reason text NOT NULL,
    since timestamp with time zone,
    scheduled_for timestamp with time zone,
    run_id text,
    full_refresh boolean NOT NULL,
    parent_run_id text
);
CREATE VIEW ontick.skipped_occurrences AS
 SELECT skipped_occurrences.org,
    skipped_occurrences.job_id,
    skipped_occurrences.reason,
    skipped_occurrences.since,
    skipped_occurrences.scheduled_for,
    skipped_occurrences.run_id,
    skipped_occurrences.at,
    skipped_occurrences.full_refresh,
    skipped_occurrences.parent_run_id,
    skipped_occurrences.ordinal
   FROM ontick_data.skipped_occurrences;
CREATE VIEW ontick.workers AS
 SELECT workers.org,
    workers.worker,
    workers.agent_id,
    workers.slots,
    workers.render_slots,
    workers.joined_at
   FROM ontick_data.workers;
CREATE TABLE ontick_auth.migrations (
    version integer NOT NULL
);
CREATE TABLE ontick_auth.sessions (
    digest bytea NOT NULL,
    token_id text NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE TABLE ontick_auth.tokens (
    token_id text NOT NULL,
    digest bytea NOT NULL,
    org text NOT NULL,
    user_name text NOT NULL,
    role text NOT NULL,
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    revoked_at timestamp with time zone,
    CONSTRAINT tokens_role_check CHECK ((role = ANY (ARRAY['viewer'::text, 'editor'::text, 'admin'::text])))
);
CREATE TABLE ontick_data.migrations (
    version integer NOT NULL
);
CREATE TABLE ontick_data.source (
    prefix text,
    holder_pid integer,
    held_at timestamp with time zone
);
CREATE TABLE ontick_data.unsuccessful_runs (
    ordinal bigint NOT NULL,
    place bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    scheduled_for timestamp with time zone,
    run_date timestamp with time zone NOT NULL,
    run_date_end timestamp with time zone,
    cutoff timestamp with time zone,
    resumes_at timestamp with time zone,
    started_at timestamp with time zone,
    delivery_queued_at timestamp with time zone,
    delivery_started_at timestamp with time zone,
    finished_at timestamp with time zone,
    duration_seconds double precision,
    row_count bigint,
    seq integer NOT NULL,
    attempt integer NOT NULL,
    priority integer NOT NULL,
    full_refresh boolean NOT NULL,
    org text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    run_id text NOT NULL COLLATE pg_catalog."C",
    status text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL COLLATE pg_catalog."C",
    trigger text NOT NULL COLLATE pg_catalog."C",
    label text,
    agent text NOT NULL,
    worker text,
    run_as text NOT NULL,
    command_id text,
    parent_run_id text,
    canceled_by text,
    wait_reason text,
    wait_message text,
    note text,
    duplicate_of text,
    error text,
    error_code text,
    steps text NOT NULL,
    step_times timestamp with time zone[] NOT NULL
);
ALTER TABLE ONLY ontick_data.runs ATTACH PARTITION ontick_data.open_runs FOR VALUES IN ('pending', 'queued', 'running', 'delivery_queued', 'delivering');
ALTER TABLE ONLY ontick_data.runs ATTACH PARTITION ontick_data.succeeded_runs FOR VALUES IN ('succeeded');
ALTER TABLE ONLY ontick_data.runs ATTACH PARTITION ontick_data.unsuccessful_runs FOR VALUES IN ('failed', 'canceled', 'skipped');
INSERT INTO ontick_auth.migrations VALUES (1);
INSERT INTO ontick_auth.tokens VALUES ('83b7b440bc9e', '\xe4bc5482f0f59582299d53cc121095b73cfdd9d3eefb7565bde8c59e720fd717', 'default', 'ana@example.com', 'admin', '', '2026-12-27 13:01:14.113561+00', NULL);
INSERT INTO ontick_data.agents VALUES ('default', 'default', 'regular', NULL, 0, 600, 900, 'stopped');
INSERT INTO ontick_data.charges VALUES ('default', 20971520, '2026-11-02 09:00:41.25+00', 1250);
INSERT INTO ontick_data.charges VALUES ('default', 25165824, '2026-11-02 09:00:42.5+00', 1250);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c1', 2097153, '2026-11-02 09:00:40+00', 'org.put', 'ana@example.com', NULL, NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'once', 4194305, '2026-11-02 09:00:40+00', 'query.put', 'ana@example.com', NULL, NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c4', 8388609, '2026-11-02 09:00:40+00', 'query.put', 'ana@example.com', NULL, NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c5', 10485761, '2026-11-02 09:00:40+00', 'query.delete', 'ana@example.com', NULL, NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c6', 12582913, '2026-11-02 09:00:40+00', 'job.put', 'ana@example.com', 'daily', NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c7', 14680066, '2026-11-02 09:00:40+00', 'job.put', 'ana@example.com', 'sales', NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c8', 16777217, '2026-11-02 09:00:40+00', 'job.run', 'ana@example.com', 'sales', NULL, true, '{default-6ae8512e-1}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c9', 27262977, '2026-11-02 09:00:42.5+00', 'job.put', 'ana@example.com', 'loaded', NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c10', 29360129, '2026-11-02 09:00:42.5+00', 'job.run', 'ana@example.com', 'loaded', NULL, true, '{default-6ae8512e-3}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c11', 35651585, '2026-11-02 09:00:43.75+00', 'job.put', 'ana@example.com', 'pack', NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c12', 37748737, '2026-11-02 09:00:43.75+00', 'job.run', 'ana@example.com', 'pack', NULL, true, '{default-6ae8512e-4}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c13', 48234497, '2026-11-02 09:00:45+00', 'job.put', 'ana@example.com', 'old', NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c14', 50331649, '2026-11-02 09:00:45+00', 'job.run', 'ana@example.com', 'old', NULL, true, '{default-6ae8512e-5}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c15', 56623106, '2026-11-02 09:00:46.25+00', 'job.run', 'ana@example.com', 'old', NULL, true, '{default-6ae8512e-6}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c16', 58720262, '2026-11-02 09:00:46.25+00', 'job.put', 'ana@example.com', 'checks', NULL, true, '{default-6ae8512e-7,default-6ae8512e-8,default-6ae8512e-9}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c17', 65011714, '2026-11-02 09:00:47.5+00', 'job.put', 'ana@example.com', 'often', NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c18', 67108866, '2026-11-02 09:00:47.5+00', 'job.put', 'ana@example.com', 'slow', NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c19', 69206016, '2026-11-02 09:00:47.5+00', 'job.put', 'ana@example.com', 'bad', NULL, false, '{}', 'invalid_cron', 'job.cron: it matches no date: month 2 has no day 30', 'job.cron');
INSERT INTO ontick_data.command_results VALUES ('default', 'default-6ae8512e-c20', 71303169, '2026-11-02 09:00:47.5+00', 'job.put', 'ana@example.com', 'imported', NULL, true, '{}', NULL, NULL, NULL);
INSERT INTO ontick_data.job_changes VALUES ('default', 'daily', 12582912, '2026-11-02 09:00:40+00', 'put', 'ana@example.com', true, false, '', '', 'built_on names ''sales'', and there is no such model');
INSERT INTO ontick_data.job_changes VALUES ('default', 'sales', 14680064, '2026-11-02 09:00:40+00', 'put', 'ana@example.com', true, false, '', '', NULL);
INSERT INTO ontick_data.job_changes VALUES ('default', 'loaded', 27262976, '2026-11-02 09:00:42.5+00', 'put', 'ana@example.com', true, false, '', '', NULL);
INSERT INTO ontick_data.job_changes VALUES ('default', 'pack', 35651584, '2026-11-02 09:00:43.75+00', 'put', 'ana@example.com', true, false, '', '', NULL);
INSERT INTO ontick_data.job_changes VALUES ('default', 'old', 48234496, '2026-11-02 09:00:45+00', 'put', 'ana@example.com', true, false, '', '', NULL);
INSERT INTO ontick_data.job_changes VALUES ('default', 'checks', 58720256, '2026-11-02 09:00:46.25+00', 'put', 'ana@example.com', true, false, '', '', NULL);
INSERT INTO ontick_data.job_changes VALUES ('default', 'often', 65011712, '2026-11-02 09:00:47.5+00', 'put', 'ana@example.com', true, false, '* * * * *', '', NULL);
INSERT INTO ontick_data.job_changes VALUES ('default', 'slow', 67108864, '2026-11-02 09:00:47.5+00', 'put', 'ana@example.com', true, false, '* * * * *', '', NULL);
INSERT INTO ontick_data.job_changes VALUES ('default', 'imported', 71303168, '2026-11-02 09:00:47.5+00', 'put', 'ana@example.com', true, false, '0 0 L * *', '', NULL);
INSERT INTO ontick_data.jobs VALUES ('default', 'daily', 12582912, '2026-11-02 09:00:40+00', '2026-11-02 09:00:40+00', 'dataset', 'ana@example.com', 'default', 'once', 'queue', '', '', NULL, NULL, '{"id": "daily", "sql": "select 1", "kind": "dataset", "built_on": "sales"}', NULL, true, false, false, false);
INSERT INTO ontick_data.jobs VALUES ('default', 'sales', 14680064, '2026-11-02 09:00:40+00', '2026-11-02 09:00:40+00', 'model', 'ana@example.com', 'default', 'once', 'queue', '', '', NULL, NULL, '{"id": "sales", "sql": "select 1", "kind": "model", "published": true}', NULL, true, false, false, false);
INSERT INTO ontick_data.jobs VALUES ('default', 'loaded', 27262976, '2026-11-02 09:00:42.5+00', '2026-11-02 09:00:42.5+00', 'datagroup', 'ana@example.com', 'default', 'once', 'queue', '', '', NULL, NULL, '{"id": "loaded", "sql": "select 1", "kind": "datagroup"}', NULL, true, false, false, false);
INSERT INTO ontick_data.jobs VALUES ('default', 'pack', 35651584, '2026-11-02 09:00:43.75+00', '2026-11-02 09:00:43.75+00', 'report', 'ana@example.com', 'default', 'once', 'queue', '', '', NULL, NULL, '{"id": "pack", "kind": "report", "query": "totals", "after_any": ["loaded"], "destination": "finance"}', NULL, true, false, false, false);
INSERT INTO ontick_data.jobs VALUES ('default', 'old', 48234496, '2026-11-02 09:00:45+00', '2026-11-02 09:00:45+00', 'archive', 'ana@example.com', 'default', 'once', 'queue', '', '', NULL, NULL, '{"id": "old", "kind": "archive", "source": "shop", "keep_days": 9, "date_field": "at", "source_table": "t"}', NULL, true, false, false, false);
INSERT INTO ontick_data.jobs VALUES ('default', 'checks', 58720256, '2026-11-02 09:00:46.25+00', '2026-11-02 09:00:46.25+00', 'quality', 'ana@example.com', 'default', 'all', 'queue', '', '', NULL, NULL, '{"id": "checks", "sql": "select 1", "kind": "quality", "back_runs": 2, "time_slice": {"days": 1}}', NULL, true, false, false, false);
INSERT INTO ontick_data.jobs VALUES ('default', 'often', 65011712, '2026-11-02 09:00:47.5+00', '2026-11-02 09:00:47.5+00', 'task', 'ana@example.com', 'default', 'once', 'skip', '* * * * *', '', '{1152921504606846975,16777215,4294967294,8190,127,0}', NULL, '{"id": "often", "cron": "* * * * *", "kind": "task", "handler": "noop", "overlap": "skip", "retries": 1, "retry_delay_seconds": 10}', NULL, true, false, true, false);
INSERT INTO ontick_data.jobs VALUES ('default', 'slow', 67108864, '2026-11-02 09:00:47.5+00', '2026-11-02 09:00:47.5+00', 'task', 'ana@example.com', 'default', 'once', 'skip', '* * * * *', '', '{1152921504606846975,16777215,4294967294,8190,127,0}', NULL, '{"id": "slow", "cron": "* * * * *", "kind": "task", "handler": "noop", "overlap": "skip", "late_after_seconds": 20}', NULL, true, false, false, false);
INSERT INTO ontick_data.jobs VALUES ('default', 'imported', 71303168, '2026-11-02 09:00:47.5+00', '2026-11-02 09:00:47.5+00', 'task', 'ana@example.com', 'default', 'once', 'queue', '0 0 L * *', '', NULL, NULL, '{"id": "imported", "cron": "0 0 L * *", "kind": "task", "handler": "noop"}', NULL, true, false, false, false);
INSERT INTO ontick_data.migrations VALUES (1);
INSERT INTO ontick_data.notifications VALUES ('default', 'default-6ae8512e-n1', 73400327, '2026-11-02 09:00:57.5+00', 'slow', 'late', 'default-6ae8512e-11', 'ana@example.com', 'slow is late: its run of 2026-11-02 09:00 UTC is unfinished after 20 s. It has yet to start', NULL);
INSERT INTO ontick_data.notifications VALUES ('default', 'default-6ae8512e-n2', 85983233, '2026-11-02 09:01:20+00', 'often', 'failure', 'default-6ae8512e-10', 'ana@example.com', 'often failed: boom', NULL);
INSERT INTO ontick_data.open_runs VALUES (58720258, 9, '2026-11-02 09:00:46.25+00', '2026-11-02 09:00:47.5+00', '2026-11-01 00:00:00+00', '2026-10-31 00:00:00+00', '2026-11-01 00:00:00+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 3, 1, 0, false, 'default', 'checks', 'default-6ae8512e-8', 'queued', 'quality', 'backfill', 'Queued', 'default', NULL, 'ana@example.com', 'default-6ae8512e-c16', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'pending pending:overlap queued', '{"2026-11-02 09:00:46.25+00","2026-11-02 09:00:46.25+00","2026-11-02 09:00:47.5+00"}');
INSERT INTO ontick_data.open_runs VALUES (58720260, 8, '2026-11-02 09:00:46.25+00', '2026-11-02 09:00:46.25+00', NULL, '2026-11-01 00:00:00+00', '2026-11-02 00:00:00+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 2, 1, 0, false, 'default', 'checks', 'default-6ae8512e-9', 'pending', 'quality', 'initial', 'Queued', 'default', NULL, 'ana@example.com', 'default-6ae8512e-c16', NULL, NULL, 'overlap', 'Waiting for the previous run', NULL, NULL, NULL, NULL, 'pending pending:overlap', '{"2026-11-02 09:00:46.25+00","2026-11-02 09:00:46.25+00"}');
INSERT INTO ontick_data.orgs VALUES ('default', 1, '2026-11-02 09:00:30+00', '{"licensed": true, "timezone": "Asia/Kolkata", "build_window": null, "max_parallel": null, "large_run_seconds": 300, "license_expires_at": null, "daily_capacity_seconds": 3600}');
INSERT INTO ontick_data.progress VALUES (0, 0, NULL, 0, NULL, NULL, NULL, '2026-12-27 13:01:14.240017+00');
INSERT INTO ontick_data.progress VALUES (1, 88, 2225816119, 0, '2026-11-02 09:01:21.25+00', '2026-11-02 09:01:18.75+00', '2026-12-27 13:01:11.177341+00', '2026-12-27 13:01:14.240017+00');
INSERT INTO ontick_data.quality_results VALUES ('default', 'checks', 62914560, '2026-11-02 09:00:47.5+00', 'default-6ae8512e-7', 1, '2026-10-30 00:00:00+00', '2026-10-31 00:00:00+00', '{"rules": [{"rule": "unique(n)", "count": 0, "passed": true, "message": "ok"}], "columns": [{"name": "n", "type": "INTEGER", "nulls": 0, "maximum": "3", "minimum": "1", "distinct": 3}], "row_count": 3}');
INSERT INTO ontick_data.saved_queries VALUES ('default', 'totals', 'select ''नमस्ते''', 'default', NULL, 'ana@example.com', '2026-11-02 09:00:40+00');
INSERT INTO ontick_data.skipped_occurrences VALUES ('default', 'often', 81788928, '2026-11-02 09:01:08.75+00', 'overlap', NULL, '2026-11-02 09:01:00+00', 'default-6ae8512e-10', false, NULL);
INSERT INTO ontick_data.skipped_occurrences VALUES ('default', 'slow', 81788929, '2026-11-02 09:01:08.75+00', 'overlap', NULL, '2026-11-02 09:01:00+00', 'default-6ae8512e-11', false, NULL);
INSERT INTO ontick_data.source VALUES ('recorded-prefix', 32085, '2026-12-27 13:01:14.240529+00');
INSERT INTO ontick_data.succeeded_runs VALUES (16777216, 0, '2026-11-02 09:00:40+00', '2026-11-02 09:00:41.25+00', NULL, '2026-11-02 00:00:00+00', NULL, NULL, NULL, '2026-11-02 09:00:40+00', NULL, NULL, '2026-11-02 09:00:41.25+00', 1.25, 12, 4, 1, 0, false, 'default', 'sales', 'default-6ae8512e-1', 'succeeded', 'model', 'manual', 'Succeeded', 'default', 'w1', 'ana@example.com', 'default-6ae8512e-c8', NULL, NULL, NULL, NULL, 'no table yet', NULL, NULL, NULL, 'pending queued running succeeded', '{"2026-11-02 09:00:40+00","2026-11-02 09:00:40+00","2026-11-02 09:00:40+00","2026-11-02 09:00:41.25+00"}');
INSERT INTO ontick_data.succeeded_runs VALUES (20971522, 1, '2026-11-02 09:00:41.25+00', '2026-11-02 09:00:42.5+00', NULL, '2026-11-02 00:00:00+00', NULL, NULL, NULL, '2026-11-02 09:00:41.25+00', NULL, NULL, '2026-11-02 09:00:42.5+00', 1.25, 0, 4, 1, 0, false, 'default', 'daily', 'default-6ae8512e-2', 'succeeded', 'dataset', 'cascade', 'Success', 'default', 'w1', 'ana@example.com', NULL, 'default-6ae8512e-1', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'pending queued running succeeded', '{"2026-11-02 09:00:41.25+00","2026-11-02 09:00:41.25+00","2026-11-02 09:00:41.25+00","2026-11-02 09:00:42.5+00"}');
INSERT INTO ontick_data.succeeded_runs VALUES (29360128, 2, '2026-11-02 09:00:42.5+00', '2026-11-02 09:00:43.75+00', NULL, '2026-11-02 00:00:00+00', NULL, NULL, NULL, '2026-11-02 09:00:42.5+00', NULL, NULL, '2026-11-02 09:00:43.75+00', 1.25, NULL, 4, 1, 0, false, 'default', 'loaded', 'default-6ae8512e-3', 'succeeded', 'datagroup', 'manual', 'Success', 'default', 'w1', 'ana@example.com', 'default-6ae8512e-c10', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'pending queued running succeeded', '{"2026-11-02 09:00:42.5+00","2026-11-02 09:00:42.5+00","2026-11-02 09:00:42.5+00","2026-11-02 09:00:43.75+00"}');
INSERT INTO ontick_data.succeeded_runs VALUES (37748736, 3, '2026-11-02 09:00:43.75+00', '2026-11-02 09:00:45+00', NULL, '2026-11-02 00:00:00+00', NULL, NULL, NULL, '2026-11-02 09:00:43.75+00', '2026-11-02 09:00:45+00', '2026-11-02 09:00:45+00', '2026-11-02 09:00:45+00', 1.25, 1, 6, 1, 0, false, 'default', 'pack', 'default-6ae8512e-4', 'succeeded', 'report', 'manual', 'Success', 'default', 'w1', 'ana@example.com', 'default-6ae8512e-c12', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'pending queued running delivery_queued delivering succeeded', '{"2026-11-02 09:00:43.75+00","2026-11-02 09:00:43.75+00","2026-11-02 09:00:43.75+00","2026-11-02 09:00:45+00","2026-11-02 09:00:45+00","2026-11-02 09:00:45+00"}');
INSERT INTO ontick_data.succeeded_runs VALUES (50331648, 4, '2026-11-02 09:00:45+00', '2026-11-02 09:00:46.25+00', NULL, '2026-11-02 00:00:00+00', NULL, '2026-10-24 00:00:00+00', NULL, '2026-11-02 09:00:45+00', NULL, NULL, '2026-11-02 09:00:46.25+00', 1.25, 5, 4, 1, 0, false, 'default', 'old', 'default-6ae8512e-5', 'succeeded', 'archive', 'manual', 'Success', 'default', 'w1', 'ana@example.com', 'default-6ae8512e-c14', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'pending queued running succeeded', '{"2026-11-02 09:00:45+00","2026-11-02 09:00:45+00","2026-11-02 09:00:45+00","2026-11-02 09:00:46.25+00"}');
INSERT INTO ontick_data.succeeded_runs VALUES (58720257, 6, '2026-11-02 09:00:46.25+00', '2026-11-02 09:00:47.5+00', '2026-10-31 00:00:00+00', '2026-10-30 00:00:00+00', '2026-10-31 00:00:00+00', NULL, NULL, '2026-11-02 09:00:46.25+00', NULL, NULL, '2026-11-02 09:00:47.5+00', 1.25, 3, 4, 1, 0, false, 'default', 'checks', 'default-6ae8512e-7', 'succeeded', 'quality', 'backfill', 'Success', 'default', 'w1', 'ana@example.com', 'default-6ae8512e-c16', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'pending queued running succeeded', '{"2026-11-02 09:00:46.25+00","2026-11-02 09:00:46.25+00","2026-11-02 09:00:46.25+00","2026-11-02 09:00:47.5+00"}');
INSERT INTO ontick_data.succeeded_runs VALUES (73400321, 11, '2026-11-02 09:00:57.5+00', '2026-11-02 09:01:21.25+00', '2026-11-02 09:00:00+00', '2026-11-02 09:00:00+00', NULL, NULL, NULL, '2026-11-02 09:01:20+00', NULL, NULL, '2026-11-02 09:01:21.25+00', 1.25, NULL, 4, 1, 0, false, 'default', 'slow', 'default-6ae8512e-11', 'succeeded', 'task', 'schedule', 'Success', 'default', 'w1', 'ana@example.com', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'pending queued running succeeded', '{"2026-11-02 09:00:57.5+00","2026-11-02 09:00:57.5+00","2026-11-02 09:01:20+00","2026-11-02 09:01:21.25+00"}');
INSERT INTO ontick_data.unsuccessful_runs VALUES (56623104, 5, '2026-11-02 09:00:46.25+00', '2026-11-02 09:00:46.25+00', NULL, '2026-11-02 00:00:00+00', NULL, '2026-10-24 00:00:00+00', NULL, NULL, NULL, NULL, '2026-11-02 09:00:46.25+00', NULL, NULL, 2, 1, 0, false, 'default', 'old', 'default-6ae8512e-6', 'skipped', 'archive', 'manual', 'Skipped Duplicate', 'default', NULL, 'ana@example.com', 'default-6ae8512e-c15', NULL, NULL, NULL, NULL, NULL, 'default-6ae8512e-5', NULL, NULL, 'pending skipped', '{"2026-11-02 09:00:46.25+00","2026-11-02 09:00:46.25+00"}');
INSERT INTO ontick_data.unsuccessful_runs VALUES (73400320, 10, '2026-11-02 09:00:57.5+00', '2026-11-02 09:01:20+00', '2026-11-02 09:00:00+00', '2026-11-02 09:00:00+00', NULL, NULL, NULL, '2026-11-02 09:01:18.75+00', NULL, NULL, '2026-11-02 09:01:20+00', 1.25, NULL, 7, 2, 0, false, 'default', 'often', 'default-6ae8512e-10', 'failed', 'task', 'schedule', 'Failed', 'default', 'w1', 'ana@example.com', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'boom', 'execution', 'pending queued running pending:retry queued running failed', '{"2026-11-02 09:00:57.5+00","2026-11-02 09:00:57.5+00","2026-11-02 09:00:57.5+00","2026-11-02 09:00:58.75+00","2026-11-02 09:01:08.75+00","2026-11-02 09:01:18.75+00","2026-11-02 09:01:20+00"}');
INSERT INTO ontick_data.workers VALUES ('default', 'w1', 'default', 10, 0, '2026-11-02 09:00:30+00');
ALTER TABLE ONLY ontick_auth.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY ontick_auth.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY ontick_auth.tokens
    ADD CONSTRAINT tokens_digest_key UNIQUE (digest);
ALTER TABLE ONLY ontick_auth.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (token_id);
ALTER TABLE ONLY ontick_data.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (org, agent_id);
ALTER TABLE ONLY ontick_data.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (org, job_id);
ALTER TABLE ONLY ontick_data.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY ontick_data.orgs
    ADD CONSTRAINT orgs_pkey PRIMARY KEY (org);
ALTER TABLE ONLY ontick_data.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (partition);
ALTER TABLE ONLY ontick_data.saved_queries
    ADD CONSTRAINT saved_queries_pkey PRIMARY KEY (org, query_id);
ALTER TABLE ONLY ontick_data.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (org, worker);
CREATE INDEX sessions_expires_at_idx ON ontick_auth.sessions USING btree (expires_at);
CREATE INDEX agent_uptime_org_agent_id_ordinal_idx ON ontick_data.agent_uptime USING btree (org, agent_id, ordinal);
CREATE INDEX charges_org_at_milliseconds_idx ON ontick_data.charges USING btree (org, at) INCLUDE (milliseconds);
CREATE INDEX command_results_command_id_idx ON ontick_data.command_results USING btree (command_id);
CREATE INDEX command_results_job_id_org_ordinal_idx ON ontick_data.command_results USING btree (job_id, org, ordinal);
CREATE INDEX command_results_org_ordinal_idx ON ontick_data.command_results USING btree (org, ordinal);
CREATE INDEX job_changes_job_id_org_ordinal_idx ON ontick_data.job_changes USING btree (job_id, org, ordinal);
CREATE INDEX job_changes_org_ordinal_idx ON ontick_data.job_changes USING btree (org, ordinal);
CREATE INDEX notifications_job_id_org_ordinal_idx ON ontick_data.notifications USING btree (job_id, org, ordinal);
CREATE INDEX notifications_notification_id_idx ON ontick_data.notifications USING btree (notification_id);
CREATE INDEX notifications_org_ordinal_idx ON ontick_data.notifications USING btree (org, ordinal);
CREATE INDEX runs_job_id_org_ordinal_idx ON ONLY ontick_data.runs USING btree (job_id, org, ordinal);
CREATE INDEX open_runs_job_id_org_ordinal_idx ON ontick_data.open_runs USING btree (job_id, org, ordinal);
CREATE INDEX open_runs_org_priority_place_idx ON ontick_data.open_runs USING btree (org, priority DESC, place);
CREATE UNIQUE INDEX open_runs_run_id_idx ON ontick_data.open_runs USING btree (run_id);
CREATE INDEX outages_partition_until_idx ON ontick_data.outages USING btree (partition, until);
CREATE INDEX passed_occurrences_job_id_org_until_idx ON ontick_data.passed_occurrences USING btree (job_id, org, until);
CREATE INDEX quality_results_job_id_org_ordinal_idx ON ontick_data.quality_results USING btree (job_id, org, ordinal);
CREATE INDEX quarantines_org_job_id_idx ON ontick_data.quarantines USING btree (org, job_id);
CREATE INDEX skipped_occurrences_job_id_org_scheduled_for_idx ON ontick_data.skipped_occurrences USING btree (job_id, org, scheduled_for);
CREATE INDEX skipped_occurrences_org_ordinal_idx ON ontick_data.skipped_occurrences USING btree (org, ordinal);
CREATE INDEX succeeded_runs_job_id_org_ordinal_idx ON ontick_data.succeeded_runs USING btree (job_id, org, ordinal);
CREATE INDEX succeeded_runs_org_created_at_ordinal_idx ON ontick_data.succeeded_runs USING btree (org, created_at, ordinal);
CREATE INDEX succeeded_runs_org_trigger_created_at_ordinal_idx ON ontick_data.succeeded_runs USING btree (org, trigger, created_at, ordinal) WHERE (trigger <> 'schedule'::text);
CREATE UNIQUE INDEX succeeded_runs_run_id_idx ON ontick_data.succeeded_runs USING btree (run_id);
CREATE INDEX unsuccessful_runs_job_id_org_ordinal_idx ON ontick_data.unsuccessful_runs USING btree (job_id, org, ordinal);
CREATE INDEX unsuccessful_runs_org_created_at_ordinal_idx ON ontick_data.unsuccessful_runs USING btree (org, created_at, ordinal);
CREATE UNIQUE INDEX unsuccessful_runs_run_id_idx ON ontick_data.unsuccessful_runs USING btree (run_id);
ALTER INDEX ontick_data.runs_job_id_org_ordinal_idx ATTACH PARTITION ontick_data.open_runs_job_id_org_ordinal_idx;
ALTER INDEX ontick_data.runs_job_id_org_ordinal_idx ATTACH PARTITION ontick_data.succeeded_runs_job_id_org_ordinal_idx;
ALTER INDEX ontick_data.runs_job_id_org_ordinal_idx ATTACH PARTITION ontick_data.unsuccessful_runs_job_id_org_ordinal_idx;
ALTER TABLE ONLY ontick_auth.sessions
    ADD CONSTRAINT sessions_token_id_fkey FOREIGN KEY (token_id) REFERENCES ontick_auth.tokens(token_id) ON DELETE CASCADE;
