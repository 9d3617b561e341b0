CREATE OR REPLACE VIEW ontick.runs AS
SELECT org, job_id, kind, run_id, agent, worker, seq, updated_at, status, label, attempt, trigger,
    run_as, command_id, parent_run_id, canceled_by, full_refresh, scheduled_for, run_date,
    run_date_end, cutoff, wait_reason, wait_message, resumes_at, created_at, started_at,
    delivery_queued_at, delivery_started_at, finished_at, duration_seconds, row_count, note,
    duplicate_of, error, error_code, ordinal, pipeline_run_id, rerun_of, historical, waits_for,
    params, inputs, output, timezone, due_at, steps
FROM ontick_data.runs;

-- org and job_id come from `jobs`, so that a WHERE on them picks the job before any run is read.
CREATE OR REPLACE VIEW ontick.run_history AS
SELECT j.org, j.job_id, position, r.kind, run_id, r.agent, worker, seq, r.updated_at, status, label,
    attempt, trigger, run_as, command_id, parent_run_id, canceled_by, full_refresh, scheduled_for,
    run_date, run_date_end, cutoff, wait_reason, wait_message, resumes_at, r.created_at, started_at,
    delivery_queued_at, delivery_started_at, finished_at, duration_seconds, row_count, note,
    duplicate_of, error, error_code, r.ordinal, pipeline_run_id, rerun_of, historical, waits_for,
    params, inputs, output, timezone, due_at, steps
FROM ontick_data.jobs j
CROSS JOIN LATERAL (
    SELECT row_number() OVER (ORDER BY latest.ordinal DESC) AS position, latest.*
    FROM (
        SELECT * FROM ontick.runs
        WHERE org = j.org AND job_id = j.job_id AND label IS NOT NULL
        ORDER BY ordinal DESC LIMIT 50
    ) latest
) r;

CREATE OR REPLACE VIEW ontick.run_queue AS
SELECT org,
    row_number() OVER (
        PARTITION BY org ORDER BY priority DESC, place, ordinal ROWS UNBOUNDED PRECEDING
    ) AS position,
    priority, job_id, kind, run_id, agent, worker, seq, updated_at, status, label, attempt, trigger,
    run_as, command_id, parent_run_id, canceled_by, full_refresh, scheduled_for, run_date,
    run_date_end, cutoff, wait_reason, wait_message, resumes_at, created_at, started_at,
    delivery_queued_at, delivery_started_at, finished_at, duration_seconds, row_count, note,
    duplicate_of, error, error_code, ordinal, pipeline_run_id, rerun_of, historical, waits_for,
    params, inputs, output, timezone, due_at, steps
FROM ontick_data.open_runs
ORDER BY org, priority DESC, place, ordinal;

CREATE OR REPLACE VIEW ontick.run_transitions AS
SELECT r.org, r.job_id, r.run_id, t.seq::integer AS seq,
    split_part(t.word, ':', 1) AS status,
    nullif(split_part(t.word, ':', 2), '') AS wait_reason,
    t.at
FROM ontick_data.runs r,
    unnest(string_to_array(r.transitions, ' '), r.transition_times)
        WITH ORDINALITY AS t (word, at, seq);

CREATE OR REPLACE VIEW ontick.quality_results AS
SELECT org, job_id, run_id, attempt, run_date, run_date_end, at,
    (report -> 'row_count')::bigint AS row_count,
    -- A result from before rules had a severity has none, and is an error.
    NOT jsonb_path_exists(
        report, '$.rules[*] ? (@.passed == false && !exists(@.severity ? (@ == "warn")))'
    ) AS passed,
    report -> 'columns' AS columns,
    (
        SELECT coalesce(jsonb_agg('{"severity": "error"}' || rule ORDER BY place), '[]')
        FROM jsonb_array_elements(report -> 'rules') WITH ORDINALITY AS listed (rule, place)
    ) AS rules,
    ordinal,
    jsonb_array_length(
        jsonb_path_query_array(report, '$.rules[*] ? (@.passed == false && @.severity == "warn")')
    ) AS warnings
FROM ontick_data.quality_results;

CREATE OR REPLACE VIEW ontick.dbt_results AS
SELECT org, job_id, run_id, attempt, at, position, resource_type, name, unique_id, status, seconds,
    row_count, failures, message, ordinal
FROM ontick_data.dbt_results;
