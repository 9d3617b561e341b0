-- Each row is one or more whole lines. `cut_bytes` is how much is missing just before them.
CREATE OR REPLACE VIEW ontick.run_logs AS
SELECT r.org, r.job_id, r.run_id, r.pipeline_run_id, c.attempt, c.at,
    c.begins - coalesce((
        SELECT max(earlier.ends) FROM ontick_logs.chunks earlier
        WHERE earlier.run_id = c.run_id AND earlier.org = c.org AND earlier.attempt = c.attempt
            AND earlier.ends <= c.begins AND earlier.begins < c.begins
    ), 0) AS cut_bytes,
    c.text, c.is_last, c.ordinal
FROM ontick_data.runs r
JOIN ontick_logs.chunks c ON c.run_id = r.run_id AND c.org = r.org;
