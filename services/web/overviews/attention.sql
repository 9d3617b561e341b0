-- Only the public views, and always within one org, which is $1.

-- name: failures
-- Of the job $2, or of every job if that is null: up to $3 made good, and $3 that are not.
WITH failed AS (
    (
        SELECT org, job_id, run_id, ordinal, created_at, finished_at, run_date, run_date_end,
            historical, steps
        FROM ontick.runs
        WHERE org = $1 AND ($2::text IS NULL OR job_id = $2) AND status = 'failed'
            AND pipeline_run_id IS NULL AND created_at > now() - interval '7 days'
        ORDER BY created_at DESC LIMIT 2000
    )
    UNION
    -- A job that runs once a month is still failing after a week.
    SELECT latest.* FROM ontick.jobs j, LATERAL (
        SELECT org, job_id, run_id, ordinal, created_at, finished_at, run_date, run_date_end,
            historical, steps
        FROM ontick.runs
        WHERE org = $1 AND job_id = j.job_id AND status = 'failed' AND pipeline_run_id IS NULL
        ORDER BY ordinal DESC LIMIT 1
    ) latest
    WHERE j.org = $1 AND ($2::text IS NULL OR j.job_id = $2) AND j.failing
), judged AS MATERIALIZED (
    SELECT f.*, coalesce((
        SELECT true FROM ontick.runs later
        WHERE later.org = $1 AND later.job_id = f.job_id AND later.ordinal > f.ordinal
            AND later.status = 'succeeded'
            -- The next slice does not do the work of the one that failed.
            AND CASE
                WHEN f.historical OR f.run_date_end IS NOT NULL THEN later.run_date = f.run_date
                ELSE later.run_date = f.run_date OR NOT later.historical
            END
            -- Nor does a part of a pipeline, unless it is the part that was left to do.
            AND (
                later.steps IS NULL OR later.steps @> f.steps
                OR later.rerun_of IS NOT NULL AND later.run_date = f.run_date
            )
        ORDER BY later.ordinal LIMIT 1
    ), false) AS made_good
    FROM failed f
    -- The runs of a removed job are left out, even if another job now has its id.
    JOIN ontick.jobs j ON j.org = $1 AND j.job_id = f.job_id AND j.created_at <= f.created_at
), of_each_job AS (
    SELECT DISTINCT ON (job_id, made_good) run_id, made_good, finished_at,
        count(*) OVER (PARTITION BY job_id, made_good) AS failures
    FROM judged
    WHERE NOT made_good OR finished_at > now() - interval '24 hours'
    ORDER BY job_id, made_good, ordinal DESC
), ranked AS (
    SELECT *, count(*) OVER (PARTITION BY made_good) AS total,
        row_number() OVER (PARTITION BY made_good ORDER BY finished_at DESC, run_id) AS place
    FROM of_each_job
)
SELECT r.*, made_good, failures, total, (
    SELECT again.run_id FROM ontick.runs again
    WHERE again.org = $1 AND again.job_id = r.job_id AND again.rerun_of = r.run_id
        AND again.status NOT IN ('succeeded', 'failed', 'canceled', 'skipped')
    ORDER BY again.ordinal DESC LIMIT 1
) AS rerun_id
FROM ranked, LATERAL (
    SELECT * FROM ontick.runs WHERE run_id = ranked.run_id AND status = 'failed' LIMIT 1
) r
WHERE place <= $3 ORDER BY place

-- name: late
SELECT r.*, late_since, count(*) OVER () AS total
FROM ontick.runs r
JOIN ontick.jobs j USING (org, job_id),
LATERAL (
    SELECT coalesce(r.due_at, r.scheduled_for) + interval '1 second'
        -- A definition is kept as it was written, so the number may be the text "1_800".
        * substring(replace(j.definition ->> 'late_after_seconds', '_', ''), '[0-9]+')::bigint
) AS allowed (late_since)
WHERE org = $1 AND r.trigger = 'schedule' AND j.active AND j.published IS NOT false
    AND r.status NOT IN ('succeeded', 'failed', 'canceled', 'skipped') AND late_since < now()
ORDER BY late_since, r.ordinal LIMIT $2

-- name: waiting
WITH held AS NOT MATERIALIZED (
    SELECT * FROM ontick.runs
    WHERE org = $1 AND status IN ('pending', 'queued') AND wait_reason <> 'upstream'
        -- A backfill's dates are meant to wait for each other.
        AND NOT (trigger = 'backfill' AND wait_reason = 'overlap')
)
SELECT *, (SELECT count(*) FROM held) AS total FROM held ORDER BY ordinal LIMIT $2

-- name: outlook
-- The first $2 jobs that will fire, with `at`, and the first $2 that cannot, with `problem`. They
-- share a statement because working out every job's next run is most of the cost of either.
WITH live AS MATERIALIZED (
    SELECT job_id, validation_error, cron, least(
        CASE WHEN cron <> '' THEN next_run_at END,
        CASE WHEN full_cron <> '' THEN next_full_run_at END
    ) AS at
    FROM ontick.jobs WHERE org = $1 AND active AND published IS NOT false
), judged AS MATERIALIZED (
    SELECT job_id, at, CASE
        WHEN validation_error IS NOT NULL THEN validation_error
        WHEN at IS NULL AND (
            cron <> '' OR EXISTS (SELECT FROM ontick.quarantines WHERE org = $1 AND lifted_at IS NULL)
        ) THEN (
            SELECT next_run_text FROM ontick.jobs
            WHERE org = $1 AND job_id = live.job_id
                AND (starts_with(next_run_text, 'Invalid') OR next_run_text = 'Paused (quarantined)')
        )
    END AS problem
    FROM live
), listed AS (
    (
        SELECT job_id, at, problem, count(*) OVER () AS total FROM judged
        WHERE problem IS NULL AND at IS NOT NULL ORDER BY at, job_id LIMIT $2
    )
    UNION ALL
    (
        SELECT job_id, NULL, problem, count(*) OVER () FROM judged
        WHERE problem IS NOT NULL ORDER BY job_id LIMIT $2
    )
)
SELECT listed.*, j.name, j.kind
FROM listed JOIN ontick.jobs j ON j.org = $1 AND j.job_id = listed.job_id
ORDER BY at, j.job_id
