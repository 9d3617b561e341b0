-- A job's calendar as JSON, or blank. It is text because it is a part of the key of `schedules`.
ALTER TABLE jobs ADD calendar text NOT NULL DEFAULT '';
ALTER TABLE job_changes ADD calendar text NOT NULL DEFAULT '';

ALTER TABLE runs
    ADD timezone text,
    ADD due_at timestamptz;
