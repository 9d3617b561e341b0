-- jsonb sorts an object's keys and respells its numbers, which a task's handler can tell. For older
-- rows that is all there is, until their job is put again or the projections are rebuilt.
ALTER TABLE jobs ADD exact_definition json;
UPDATE jobs SET exact_definition = definition::json WHERE definition::text LIKE '{%{%';
