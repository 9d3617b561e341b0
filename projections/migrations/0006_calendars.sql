-- A job's calendar as JSON, or blank. It is text because it is a part of the key of `schedules`.
ALTER TABLE jobs ADD calendar text NOT NULL DEFAULT '';
ALTER TABLE job_changes ADD calendar text NOT NULL DEFAULT '';

-- The projector makes the lists again when it starts.
DELETE FROM schedules;
ALTER TABLE schedules
    ADD calendar text NOT NULL,
    ADD words text NOT NULL,
    -- No occurrence comes after those in the list, so it is never made again.
    ADD ends boolean NOT NULL,
    ALTER refresh_at DROP NOT NULL,
    DROP CONSTRAINT schedules_cron_excl,
    -- A hash index takes text of any length, but only one column. The JSON has no line break.
    ADD EXCLUDE USING hash ((calendar || E'\n' || cron) WITH =);

ALTER TABLE runs
    ADD timezone text,
    ADD due_at timestamptz;
