-- A released migration never changes: its checksum is stored in every database.
-- {id} and {now_ms} are filled in for each kind of database. Text columns marked JSON hold
-- the serialized Rust type of that name.

CREATE VIEW clock AS SELECT {now_ms} AS now_ms;

CREATE TABLE jobs (
    id {id},
    -- Equal for submissions that differ at most in their incumbents.
    identity TEXT NOT NULL,
    state TEXT NOT NULL,
    submission TEXT NOT NULL, -- JSON Submission
    created_ms BIGINT NOT NULL
);
CREATE UNIQUE INDEX running_jobs ON jobs (identity) WHERE state = 'running';

CREATE TABLE slots (
    id BIGINT PRIMARY KEY,
    host TEXT NOT NULL,
    -- The digest of a device class with a toolchain.
    platform TEXT NOT NULL,
    device TEXT NOT NULL, -- JSON Device
    seen_ms BIGINT NOT NULL
);

CREATE TABLE studies (
    id {id},
    job_id BIGINT NOT NULL REFERENCES jobs (id),
    entry BIGINT NOT NULL,
    platform TEXT NOT NULL,
    -- The digest of code, data, platform and protocol. Studies that share it share trials.
    context TEXT NOT NULL,
    phase TEXT NOT NULL,
    -- 1 while a lease request may find work here.
    offers BIGINT NOT NULL,
    spec TEXT NOT NULL, -- JSON Spec
    progress TEXT NOT NULL, -- JSON Progress
    UNIQUE (job_id, entry, platform)
);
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
    -- The median of a trial that is ok.
    time_ms DOUBLE PRECISION,
    trial TEXT NOT NULL, -- JSON Trial
    UNIQUE (identity, study_id)
);
CREATE INDEX trials_by_study ON trials (study_id, id);
