-- What the forms offer and check. As in reads.sql, $1 is the org.

-- name: agent_choices
SELECT agent_id, kind, state, users IS NULL OR $2 = ANY (users) AS usable
FROM ontick.agents WHERE org = $1
UNION ALL
-- The org's first command makes this one.
SELECT 'default', 'regular', 'offline', true
WHERE NOT EXISTS (SELECT FROM ontick.orgs WHERE org = $1)
ORDER BY agent_id

-- name: job_kinds
SELECT job_id, kind FROM ontick.jobs WHERE org = $1 AND job_id = ANY ($2)

-- name: query_choices
SELECT query_id, default_agent FROM ontick.saved_queries WHERE org = $1 ORDER BY query_id
