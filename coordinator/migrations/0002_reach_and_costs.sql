-- A Reach, by its position: what a device's worker can and may run, and what a study needs.
ALTER TABLE slots ADD COLUMN reach BIGINT NOT NULL DEFAULT 0;
ALTER TABLE studies ADD COLUMN reach BIGINT NOT NULL DEFAULT 0;
DROP VIEW healthy_slots;
CREATE VIEW healthy_slots AS SELECT * FROM slots WHERE uuid NOT IN (SELECT uuid FROM quarantine);

-- The value of the study's objective, if that is not time. Lower is better.
ALTER TABLE trials ADD COLUMN cost DOUBLE PRECISION;
-- The time over that of the yardstick on the same card.
ALTER TABLE trials ADD COLUMN against_yardstick DOUBLE PRECISION;

-- The digest of the key and the parameters' names. Studies that share it steer each other's searches.
ALTER TABLE studies ADD COLUMN kernel TEXT NOT NULL DEFAULT '';
CREATE INDEX studies_by_kernel ON studies (kernel);
