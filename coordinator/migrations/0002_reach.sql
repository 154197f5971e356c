-- A Reach, by its position: what a device's worker can and may run, and what a study needs.
ALTER TABLE slots ADD COLUMN reach BIGINT NOT NULL DEFAULT 0;
ALTER TABLE studies ADD COLUMN reach BIGINT NOT NULL DEFAULT 0;
DROP VIEW healthy_slots;
CREATE VIEW healthy_slots AS SELECT * FROM slots WHERE uuid NOT IN (SELECT uuid FROM quarantine);
