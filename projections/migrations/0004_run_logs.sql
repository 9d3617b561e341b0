-- Runs' logs. The events cannot make them again, so they have a schema of their own, which a
-- rebuild leaves alone. A rebuild runs this file too, and then finds everything there already.
CREATE SCHEMA IF NOT EXISTS ontick_logs;

DO $$ BEGIN
    -- CREATE INDEX IF NOT EXISTS would lock the table against the projector.
    IF to_regclass('ontick_logs.chunks') IS NULL THEN
        CREATE TABLE ontick_logs.chunks (
            ordinal bigint GENERATED ALWAYS AS IDENTITY,
            at timestamptz NOT NULL,
            -- Where the text begins and ends in all that the attempt wrote, in bytes.
            begins bigint NOT NULL,
            ends bigint NOT NULL,
            attempt integer NOT NULL,
            is_last boolean NOT NULL,
            org text COLLATE "C" NOT NULL,
            run_id text COLLATE "C" NOT NULL,
            text text NOT NULL
        );
        CREATE INDEX ON ontick_logs.chunks (run_id, ordinal);
        CREATE INDEX ON ontick_logs.chunks (run_id, attempt, ends);
        CREATE INDEX ON ontick_logs.chunks (at);
    END IF;
END $$;

-- The last record stored from each partition of the logs topic.
CREATE TABLE IF NOT EXISTS ontick_logs.progress (
    partition integer PRIMARY KEY,
    timestamp_ms bigint NOT NULL,
    last_offset bigint NOT NULL
)
