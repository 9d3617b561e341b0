-- This comes first, because it waits for the projector's transaction, and so cannot deadlock with
-- it. A projector of the first release checks the version only when it connects. The new names make
-- its next statement fail, so that it connects again and finds that it is too old.
ALTER TABLE source RENAME holder_pid TO lease_pid;
ALTER TABLE source RENAME held_at TO lease_renewed_at;
UPDATE source SET lease_pid = NULL;

-- Pipelines. A step is a run, so a run's changes of status are called transitions.
ALTER TABLE runs RENAME steps TO transitions;
ALTER TABLE runs RENAME step_times TO transition_times;
ALTER TABLE runs
    ADD pipeline_run_id text COLLATE "C",
    ADD rerun_of text,
    ADD historical boolean NOT NULL DEFAULT false,
    ADD waits_for text[];
-- These tables did not record whether a run's dates were given by hand, so it is told from dates
-- that differ from those the scheduler would have chosen. A rebuild reads it from the events.
UPDATE runs SET historical = true
WHERE trigger = 'backfill' OR trigger IN ('manual', 'initial') AND CASE
    WHEN run_date_end IS NULL THEN run_date <> date_trunc('day', created_at, 'UTC')
    ELSE run_date_end NOT IN (
        date_trunc('day', created_at, 'UTC'), date_trunc('hour', created_at, 'UTC')
    )
END;
CREATE INDEX ON runs (pipeline_run_id, ordinal) WHERE pipeline_run_id IS NOT NULL;

CREATE INDEX ON jobs (org) WHERE kind = 'pipeline';

-- The projector fills this from the job's policy. The first release had only these two fields.
ALTER TABLE jobs ADD upstream text[] NOT NULL DEFAULT '{}';
UPDATE jobs SET upstream = ARRAY(
    SELECT id #>> '{}'
    FROM jsonb_array_elements(
        jsonb_path_query_array(definition, '$.after_any[*] ? (@ != null)')
        || jsonb_path_query_array(definition, '$.built_on ? (@ != null)')
    ) WITH ORDINALITY AS listed (id, place)
    GROUP BY id ORDER BY min(place)
)
WHERE definition ?| '{after_any, built_on}';

-- The jobs that `after_all` lists, and those of them that have a success which counts.
ALTER TABLE jobs
    ADD after_all text[] NOT NULL DEFAULT '{}',
    ADD after_all_met text[] NOT NULL DEFAULT '{}';

-- The workers that serve every org, as the partition's last position lists them.
ALTER TABLE progress ADD COLUMN pools jsonb NOT NULL DEFAULT '[]';

ALTER TABLE workers
    ADD protocol integer NOT NULL DEFAULT 1,
    ADD stalled boolean NOT NULL DEFAULT false;

-- An outage that `ontick restore` moved to another partition names its org.
ALTER TABLE outages ADD org text COLLATE "C";

-- The coming occurrences of each valid cron expression, in order. See projections/schedules.py.
CREATE TABLE schedules (
    cron text NOT NULL,
    upcoming timestamptz[] NOT NULL,
    refresh_at timestamptz NOT NULL,
    -- Unlike a primary key's, a hash index takes text of any length.
    EXCLUDE USING hash (cron WITH =)
);
CREATE INDEX ON schedules (refresh_at);

-- What PostgreSQL would not store. See projections/refusals.py.
CREATE TABLE refused_rows (
    org text COLLATE "C",
    at timestamptz NOT NULL DEFAULT now(),
    target text NOT NULL,
    error text NOT NULL,
    content text NOT NULL
);
CREATE INDEX ON refused_rows (org);

-- One row. History from before this time may have been deleted; null if none has been.
CREATE TABLE retention (history_since timestamptz);
INSERT INTO retention DEFAULT VALUES;

-- Of the runs that retention has deleted, each job's last success and its last other ending. The
-- jobs view needs them for a job that has not run since.
CREATE TABLE last_expired_runs (
    org text COLLATE "C",
    job_id text COLLATE "C",
    succeeded boolean,
    ordinal bigint NOT NULL,
    status text COLLATE "C" NOT NULL,
    began_at timestamptz NOT NULL,
    finished_at timestamptz NOT NULL,
    PRIMARY KEY (org, job_id, succeeded)
);
