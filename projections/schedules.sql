-- The time is the database's, because that is the clock by which the jobs view reads the lists.

-- name: missing
SELECT now(), ARRAY(
    SELECT wanted FROM unnest($1::text[]) wanted
    WHERE (SELECT true FROM schedules WHERE cron = wanted) IS NULL
)

-- name: take_due
DELETE FROM schedules WHERE ctid = ANY (ARRAY(
    SELECT ctid FROM schedules WHERE refresh_at <= now() ORDER BY refresh_at LIMIT $1
))
RETURNING cron, now()

-- name: in_use
SELECT ARRAY(SELECT DISTINCT unnest(ARRAY[cron, full_cron]) FROM jobs WHERE NOT deleted)

-- name: delete_others
DELETE FROM schedules WHERE cron IN (SELECT cron FROM schedules EXCEPT SELECT unnest($1::text[]))
