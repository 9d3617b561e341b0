-- The time is the database's, because that is the clock by which the jobs view reads the lists.

-- name: missing
SELECT wanted.cron, wanted.calendar, now()
FROM unnest($1::text[], $2::text[]) wanted (cron, calendar)
WHERE (
    SELECT true FROM schedules s
    WHERE s.calendar || E'\n' || s.cron = wanted.calendar || E'\n' || wanted.cron
) IS NULL

-- name: take_due
DELETE FROM schedules WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM schedules WHERE refresh_at <= now() ORDER BY refresh_at LIMIT $1
))
RETURNING cron, calendar, now()

-- name: unlisted
SELECT unnest(ARRAY[cron, full_cron]), calendar FROM jobs WHERE NOT deleted
EXCEPT SELECT cron, calendar FROM schedules

-- name: delete_unused
DELETE FROM schedules WHERE calendar || E'\n' || cron IN (
    SELECT calendar || E'\n' || cron FROM schedules
    EXCEPT SELECT calendar || E'\n' || unnest(ARRAY[cron, full_cron]) FROM jobs WHERE NOT deleted
)
