-- These are json, because jsonb would reorder their keys and rewrite their numbers, and a rerun is
-- given them back.
ALTER TABLE runs
    ADD params json,
    ADD inputs json,
    ADD output json;
