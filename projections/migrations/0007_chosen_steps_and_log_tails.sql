-- The steps that a pipeline's run was limited to, which its rerun keeps. Null if it has them all.
ALTER TABLE runs ADD steps text[];

ALTER TABLE notifications ADD log_tail text;
