CREATE TABLE dbt_results (
    org text COLLATE "C" NOT NULL,
    job_id text COLLATE "C" NOT NULL,
    ordinal bigint NOT NULL,
    at timestamptz NOT NULL,
    run_id text COLLATE "C" NOT NULL,
    attempt integer NOT NULL,
    position integer NOT NULL,
    resource_type text NOT NULL,
    name text NOT NULL,
    unique_id text NOT NULL,
    status text NOT NULL,
    seconds double precision NOT NULL,
    row_count bigint,
    failures bigint,
    message text
);
CREATE INDEX ON dbt_results (run_id, attempt, position);
CREATE INDEX ON dbt_results (job_id, org, ordinal);
