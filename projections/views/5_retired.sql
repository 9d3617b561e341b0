-- What an earlier release's views used. A migration cannot drop these, because it runs while those
-- views still stand.
ALTER TABLE ontick_data.jobs DROP COLUMN IF EXISTS schedule, DROP COLUMN IF EXISTS full_schedule;

DO $$ BEGIN
    DROP FUNCTION IF EXISTS ontick.next_run_text, ontick.next_occurrence, ontick.lowest_bit;
EXCEPTION WHEN dependent_objects_still_exist THEN
    -- A view of the user's calls one of them, and must not stop the upgrade.
    NULL;
END $$;
