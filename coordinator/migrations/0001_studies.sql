-- A released migration never changes: its checksum is stored in every database.
-- {id} and {now_ms} are filled in for each kind of database. Text columns marked JSON hold
-- the serialized Rust type of that name.

CREATE VIEW clock AS SELECT {now_ms} AS now_ms;

CREATE TABLE jobs (
    id {id},
    -- Equal for submissions that differ at most in incumbents and priority.
    identity TEXT NOT NULL,
    state TEXT NOT NULL,
    priority BIGINT NOT NULL,
    problems BIGINT NOT NULL,
    submission TEXT NOT NULL, -- JSON Submission
    created_ms BIGINT NOT NULL
);
CREATE UNIQUE INDEX running_jobs ON jobs (identity) WHERE state = 'running';

CREATE TABLE slots (
    id BIGINT PRIMARY KEY,
    host TEXT NOT NULL,
    uuid TEXT NOT NULL,
    -- The digest of a device class with a toolchain.
    platform TEXT NOT NULL,
    device TEXT NOT NULL, -- JSON Device
    seen_ms BIGINT NOT NULL
);

CREATE TABLE quarantine (
    uuid TEXT PRIMARY KEY,
    reason TEXT NOT NULL
);

CREATE VIEW healthy_slots AS SELECT * FROM slots WHERE uuid NOT IN (SELECT uuid FROM quarantine);

CREATE TABLE studies (
    id {id},
    job_id BIGINT NOT NULL REFERENCES jobs (id),
    entry BIGINT NOT NULL,
    class TEXT NOT NULL, -- JSON DeviceClass
    platform TEXT NOT NULL,
    -- The digest of code, data, platform and protocol. Studies that share it share trials.
    context TEXT NOT NULL,
    phase TEXT NOT NULL,
    won BIGINT NOT NULL,
    problem TEXT NOT NULL,
    spent_ms BIGINT NOT NULL,
    ended_ms BIGINT,
    -- When it last gave out a shard.
    served_ms BIGINT NOT NULL,
    -- 1 while a lease request may find work here.
    offers BIGINT NOT NULL,
    spec TEXT NOT NULL, -- JSON Spec
    progress TEXT NOT NULL, -- JSON Progress
    UNIQUE (job_id, entry, platform)
);
CREATE INDEX studies_by_problem ON studies (problem);
CREATE INDEX studies_by_context ON studies (context);
CREATE INDEX offering_studies ON studies (platform) WHERE offers = 1;

CREATE TABLE shards (
    id {id},
    study_id BIGINT NOT NULL REFERENCES studies (id),
    stage TEXT NOT NULL,
    state TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    slot_id BIGINT,
    lease_until_ms BIGINT NOT NULL,
    -- From when an idle device may run it too.
    reissue_ms BIGINT,
    -- How many of its leases ran out.
    lost BIGINT NOT NULL,
    -- The device whose failures it checks, and which must not run it.
    doubted TEXT,
    configs TEXT NOT NULL, -- JSON list of Config
    -- JSON list of the positions in configs that have no trial yet.
    missing TEXT NOT NULL
);
CREATE INDEX shards_by_study ON shards (study_id, id);
CREATE INDEX open_shards ON shards (study_id, state) WHERE state <> 'closed';
CREATE INDEX leased_shards ON shards (slot_id) WHERE state = 'leased';

CREATE TABLE trials (
    id {id},
    study_id BIGINT NOT NULL,
    -- The digest of the study's context and the parameter values.
    identity TEXT NOT NULL,
    -- A UUID; empty if reused; a dash if no device survived it.
    device TEXT NOT NULL,
    -- The median of a trial that is ok.
    time_ms DOUBLE PRECISION,
    trial TEXT NOT NULL, -- JSON Trial
    UNIQUE (identity, study_id)
);
CREATE INDEX trials_by_study ON trials (study_id, id);

-- What the next release will hold.
CREATE TABLE wisdom (
    name TEXT PRIMARY KEY,
    content TEXT NOT NULL,
    hash TEXT NOT NULL
);

CREATE TABLE releases (
    number BIGINT PRIMARY KEY,
    manifest TEXT NOT NULL -- JSON Manifest
);

CREATE TABLE head (
    -- 0 before the first release.
    latest BIGINT NOT NULL,
    -- The release that was last copied to latest/, or 0 if that is in doubt.
    copied BIGINT NOT NULL,
    held BIGINT NOT NULL
);
INSERT INTO head VALUES (0, 0, 0);

CREATE TABLE schedules (
    name TEXT PRIMARY KEY,
    schedule TEXT NOT NULL, -- JSON Schedule
    paused BIGINT NOT NULL,
    -- 0 before its first job.
    last_job BIGINT NOT NULL,
    created_ms BIGINT NOT NULL
);

-- Webhook calls that have not succeeded yet.
CREATE TABLE events (
    id {id},
    body TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due_ms BIGINT NOT NULL
);

CREATE TABLE tokens (
    id {id},
    name TEXT NOT NULL,
    role TEXT NOT NULL,
    -- SHA-256 of the secret.
    hash TEXT NOT NULL UNIQUE,
    revoked BIGINT NOT NULL,
    created_ms BIGINT NOT NULL
);
