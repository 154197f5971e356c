-- Each crash and wrong output that any study has seen. It bars its configuration from winning.
CREATE TABLE evidence (
    -- The digest of the code, the data and the platform that it holds for, and of the parameter values.
    identity TEXT NOT NULL,
    -- The digest of the headers, libraries and variables that it was seen under. Empty if that is not known.
    environment TEXT NOT NULL,
    device TEXT NOT NULL,
    job_id BIGINT NOT NULL,
    failure TEXT NOT NULL, -- JSON Failure
    PRIMARY KEY (identity, environment, device)
);

-- As in evidence. A trial is reused only under the same one.
ALTER TABLE trials ADD COLUMN environment TEXT NOT NULL DEFAULT '';
-- For a trial whose time is of a warm cache: its time right after its arrays were restored.
ALTER TABLE trials ADD COLUMN restored_ms DOUBLE PRECISION;

-- 1 if other devices have contradicted its failures, which then are no evidence. 0 if it only gave work up.
ALTER TABLE quarantine ADD COLUMN discredited BIGINT NOT NULL DEFAULT 1;
