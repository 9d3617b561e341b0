-- Only the public views, and always within one org, which is $1.

-- name: named
SELECT named.job_id, kind, last_status
FROM unnest($2::text[]) WITH ORDINALITY AS named (job_id, place)
LEFT JOIN ontick.jobs j ON j.org = $1 AND j.job_id = named.job_id
ORDER BY place

-- name: downstream
SELECT job_id, kind, last_status, definition FROM ontick.jobs
WHERE org = $1 AND $2 = ANY (upstream) ORDER BY job_id

-- name: pipelines
SELECT job_id, kind, last_status FROM ontick.jobs
WHERE org = $1 AND kind = 'pipeline' AND definition -> 'steps' ? $2 ORDER BY job_id

-- name: links
SELECT job_id, upstream FROM ontick.jobs WHERE org = $1 AND upstream <> '{}'
