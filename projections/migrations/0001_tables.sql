-- The tables of one generation. Names are unqualified, because a rebuild makes a second set.
--
-- `ordinal` is an event's place in the log, so it orders an org's rows whatever its clock did.
-- Indexed text is in the "C" collation, which compares several times faster than a locale's.

-- One row: which log this is made from, and which session is projecting it.
CREATE TABLE source (
    prefix text,
    holder_pid integer,
    held_at timestamptz
);
INSERT INTO source DEFAULT VALUES;

CREATE TABLE progress (
    partition integer PRIMARY KEY,
    next_offset bigint NOT NULL DEFAULT 0,
    -- Of the record before next_offset: it tells this log from another of the same name.
    checksum bigint,
    lag bigint NOT NULL DEFAULT 0,
    log_time timestamptz,
    last_tick_at timestamptz,
    projected_at timestamptz,
    checked_at timestamptz
);

CREATE TABLE outages (
    partition integer NOT NULL,
    since timestamptz NOT NULL,
    until timestamptz NOT NULL
);
CREATE INDEX ON outages (partition, until);

CREATE TABLE orgs (
    org text COLLATE "C" PRIMARY KEY,
    partition integer NOT NULL,
    created_at timestamptz NOT NULL,
    settings jsonb NOT NULL
);

CREATE TABLE quarantines (
    org text COLLATE "C" NOT NULL,
    job_id text COLLATE "C",
    error text NOT NULL,
    imposed_at timestamptz NOT NULL,
    lifted_at timestamptz
);
CREATE INDEX ON quarantines (org, job_id);

CREATE TABLE saved_queries (
    org text COLLATE "C",
    query_id text COLLATE "C",
    sql text NOT NULL,
    connection text NOT NULL,
    default_agent text,
    updated_by text NOT NULL,
    updated_at timestamptz NOT NULL,
    PRIMARY KEY (org, query_id)
);

CREATE TABLE agents (
    org text COLLATE "C",
    agent_id text COLLATE "C",
    kind text NOT NULL,
    users text[],
    offline_wait_seconds integer NOT NULL,
    provision_timeout_seconds integer NOT NULL,
    idle_timeout_seconds integer NOT NULL,
    state text NOT NULL DEFAULT 'stopped',
    PRIMARY KEY (org, agent_id)
);

CREATE TABLE agent_uptime (
    org text COLLATE "C" NOT NULL,
    agent_id text COLLATE "C" NOT NULL,
    ordinal bigint NOT NULL,
    started_at timestamptz NOT NULL,
    stopped_at timestamptz
);
CREATE INDEX ON agent_uptime (org, agent_id, ordinal);

CREATE TABLE workers (
    org text COLLATE "C",
    worker text COLLATE "C",
    agent_id text COLLATE "C" NOT NULL,
    slots integer NOT NULL,
    render_slots integer NOT NULL,
    joined_at timestamptz NOT NULL,
    PRIMARY KEY (org, worker)
);

-- A deleted job keeps its row, by which run_history finds its runs.
CREATE TABLE jobs (
    org text COLLATE "C",
    job_id text COLLATE "C",
    -- Of its creation. Runs before it belong to an earlier job of the same id.
    ordinal bigint NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    kind text NOT NULL,
    owner text NOT NULL,
    agent text NOT NULL,
    missed text NOT NULL,
    overlap text NOT NULL,
    cron text NOT NULL,
    full_cron text NOT NULL,
    -- The expressions as ontick.next_occurrence takes them; null if blank or invalid.
    schedule bigint[],
    full_schedule bigint[],
    definition jsonb NOT NULL,
    validation_error text,
    active boolean NOT NULL,
    draft boolean NOT NULL,
    failing boolean NOT NULL,
    deleted boolean NOT NULL,
    PRIMARY KEY (org, job_id)
);

CREATE TABLE job_changes (
    org text COLLATE "C" NOT NULL,
    job_id text COLLATE "C" NOT NULL,
    ordinal bigint NOT NULL,
    at timestamptz NOT NULL,
    change text NOT NULL,
    actor text NOT NULL,
    active boolean NOT NULL,
    draft boolean NOT NULL,
    cron text NOT NULL,
    full_cron text NOT NULL,
    validation_error text
);
CREATE INDEX ON job_changes (job_id, org, ordinal);
CREATE INDEX ON job_changes (org, ordinal);

-- Only open_runs is ever rewritten. Successes are apart from the other endings so that a job's
-- last success and an org's last failures are each one probe, with no further index to keep.
CREATE TABLE runs (
    ordinal bigint NOT NULL,
    place bigint NOT NULL,
    created_at timestamptz NOT NULL,
    updated_at timestamptz NOT NULL,
    scheduled_for timestamptz,
    run_date timestamptz NOT NULL,
    run_date_end timestamptz,
    cutoff timestamptz,
    resumes_at timestamptz,
    started_at timestamptz,
    delivery_queued_at timestamptz,
    delivery_started_at timestamptz,
    finished_at timestamptz,
    duration_seconds double precision,
    row_count bigint,
    seq integer NOT NULL,
    attempt integer NOT NULL,
    priority integer NOT NULL,
    full_refresh boolean NOT NULL,
    org text COLLATE "C" NOT NULL,
    job_id text COLLATE "C" NOT NULL,
    run_id text COLLATE "C" NOT NULL,
    status text COLLATE "C" NOT NULL,
    kind text COLLATE "C" NOT NULL,
    trigger text COLLATE "C" NOT NULL,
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
    -- One word and one time for each record of the run: 'pending queued:slot running'.
    steps text NOT NULL,
    step_times timestamptz[] NOT NULL
) PARTITION BY LIST (status);

CREATE TABLE open_runs PARTITION OF runs
    FOR VALUES IN ('pending', 'queued', 'running', 'delivery_queued', 'delivering')
    WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 2000);
CREATE TABLE succeeded_runs PARTITION OF runs FOR VALUES IN ('succeeded');
CREATE TABLE unsuccessful_runs PARTITION OF runs FOR VALUES IN ('failed', 'canceled', 'skipped');

CREATE UNIQUE INDEX ON open_runs (run_id);
CREATE UNIQUE INDEX ON succeeded_runs (run_id);
CREATE UNIQUE INDEX ON unsuccessful_runs (run_id);
CREATE INDEX ON runs (job_id, org, ordinal);
CREATE INDEX ON open_runs (org, priority DESC, place);
CREATE INDEX ON succeeded_runs (org, created_at, ordinal);
CREATE INDEX ON unsuccessful_runs (org, created_at, ordinal);
CREATE INDEX ON succeeded_runs (org, trigger, created_at, ordinal) WHERE trigger <> 'schedule';

-- One row for all the charges of a decision.
CREATE TABLE charges (
    org text COLLATE "C" NOT NULL,
    ordinal bigint NOT NULL,
    at timestamptz NOT NULL,
    milliseconds bigint NOT NULL
);
CREATE INDEX ON charges (org, at) INCLUDE (milliseconds);

CREATE TABLE skipped_occurrences (
    org text COLLATE "C" NOT NULL,
    job_id text COLLATE "C" NOT NULL,
    ordinal bigint NOT NULL,
    at timestamptz NOT NULL,
    reason text NOT NULL,
    since timestamptz,
    scheduled_for timestamptz,
    run_id text,
    full_refresh boolean NOT NULL,
    parent_run_id text
);
CREATE INDEX ON skipped_occurrences (job_id, org, scheduled_for);
CREATE INDEX ON skipped_occurrences (org, ordinal);

CREATE TABLE passed_occurrences (
    org text COLLATE "C" NOT NULL,
    job_id text COLLATE "C" NOT NULL,
    ordinal bigint NOT NULL,
    at timestamptz NOT NULL,
    cause text NOT NULL,
    since timestamptz NOT NULL,
    until timestamptz NOT NULL,
    run_id text,
    full_refresh boolean NOT NULL
);
CREATE INDEX ON passed_occurrences (job_id, org, until);

CREATE TABLE notifications (
    org text COLLATE "C" NOT NULL,
    notification_id text COLLATE "C" NOT NULL,
    ordinal bigint NOT NULL,
    at timestamptz NOT NULL,
    job_id text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    run_id text,
    recipient text NOT NULL,
    message text NOT NULL,
    read_at timestamptz
);
CREATE INDEX ON notifications (notification_id);
CREATE INDEX ON notifications (org, ordinal);
CREATE INDEX ON notifications (job_id, org, ordinal);

CREATE TABLE command_results (
    org text COLLATE "C" NOT NULL,
    command_id text COLLATE "C" NOT NULL,
    ordinal bigint NOT NULL,
    at timestamptz NOT NULL,
    type text NOT NULL,
    actor text NOT NULL,
    job_id text COLLATE "C",
    meta jsonb,
    ok boolean NOT NULL,
    run_ids text[] NOT NULL,
    code text,
    message text,
    field text
);
CREATE INDEX ON command_results (command_id);
CREATE INDEX ON command_results (org, ordinal);
CREATE INDEX ON command_results (job_id, org, ordinal);

CREATE TABLE quality_results (
    org text COLLATE "C" NOT NULL,
    job_id text COLLATE "C" NOT NULL,
    ordinal bigint NOT NULL,
    at timestamptz NOT NULL,
    run_id text NOT NULL,
    attempt integer NOT NULL,
    run_date timestamptz NOT NULL,
    run_date_end timestamptz,
    report jsonb NOT NULL
);
CREATE INDEX ON quality_results (job_id, org, ordinal);
