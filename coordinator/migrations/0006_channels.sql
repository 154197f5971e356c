-- Each channel has its own head, next release, releases, tags and schedules. What exists becomes `default`.
CREATE TABLE channels (
    name TEXT PRIMARY KEY,
    -- 0 before the first release.
    latest BIGINT NOT NULL,
    -- The release that was last copied to latest/, or 0 if that is in doubt.
    copied BIGINT NOT NULL,
    held BIGINT NOT NULL,
    -- 1 if its draft may differ from its latest release.
    edited BIGINT NOT NULL
);
INSERT INTO channels SELECT 'default', latest, copied, held, 1 FROM head;
DROP TABLE head;

-- The files that each channel's next release will hold.
CREATE TABLE drafts (
    channel TEXT NOT NULL,
    name TEXT NOT NULL,
    content TEXT NOT NULL,
    hash TEXT NOT NULL,
    PRIMARY KEY (channel, name)
);
INSERT INTO drafts SELECT 'default', name, content, hash FROM wisdom;
DROP TABLE wisdom;

CREATE TABLE channel_releases (
    channel TEXT NOT NULL,
    number BIGINT NOT NULL,
    manifest TEXT NOT NULL, -- JSON Manifest
    PRIMARY KEY (channel, number)
);
INSERT INTO channel_releases SELECT 'default', number, manifest FROM releases;
DROP TABLE releases;
ALTER TABLE channel_releases RENAME TO releases;

CREATE TABLE tags (
    channel TEXT NOT NULL,
    name TEXT NOT NULL,
    release_number BIGINT NOT NULL,
    PRIMARY KEY (channel, name)
);

CREATE TABLE channel_schedules (
    channel TEXT NOT NULL,
    name TEXT NOT NULL,
    schedule TEXT NOT NULL, -- JSON Schedule
    paused BIGINT NOT NULL,
    -- 0 before its first job.
    last_job BIGINT NOT NULL,
    created_ms BIGINT NOT NULL,
    -- When it was last added, which is the age of its kernels.
    added_ms BIGINT NOT NULL,
    -- Empty if that is not known.
    owner TEXT NOT NULL,
    PRIMARY KEY (channel, name)
);
INSERT INTO channel_schedules SELECT 'default', name, schedule, paused, last_job, created_ms, created_ms, '' FROM schedules;
DROP TABLE schedules;
ALTER TABLE channel_schedules RENAME TO schedules;

-- Who changed what.
CREATE TABLE log (
    id {id},
    created_ms BIGINT NOT NULL,
    -- Empty for a change to the whole fleet.
    channel TEXT NOT NULL,
    owner TEXT NOT NULL,
    action TEXT NOT NULL,
    -- Each is 0 if there is none.
    job_id BIGINT NOT NULL,
    release_number BIGINT NOT NULL,
    -- 1 while the change is in the channel's draft and in no release.
    unreleased BIGINT NOT NULL
);
CREATE INDEX unreleased_changes ON log (channel) WHERE unreleased = 1;

ALTER TABLE jobs ADD COLUMN channel TEXT NOT NULL DEFAULT 'default';
ALTER TABLE jobs ADD COLUMN name TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN owner TEXT NOT NULL DEFAULT '';
-- When its kernels were handed over: its own submission, or that of its schedule.
ALTER TABLE jobs ADD COLUMN kernels_ms BIGINT NOT NULL DEFAULT 0;
-- When it was created or last published.
ALTER TABLE jobs ADD COLUMN published_ms BIGINT NOT NULL DEFAULT 0;
UPDATE jobs SET kernels_ms = created_ms, published_ms = created_ms;
ALTER TABLE jobs ADD COLUMN release_number BIGINT NOT NULL DEFAULT 0;
-- A Withheld, or empty.
ALTER TABLE jobs ADD COLUMN withheld TEXT NOT NULL DEFAULT '';
-- A JobOutcome and its StudyCounts. The outcome is empty until they are counted.
ALTER TABLE jobs ADD COLUMN outcome TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN studies BIGINT NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN failed BIGINT NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN slower BIGINT NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD COLUMN faster BIGINT NOT NULL DEFAULT 0;

-- What has become of its winner: 'awaited', 'merged', 'refused', or else empty.
ALTER TABLE studies ADD COLUMN delivery TEXT NOT NULL DEFAULT '';
UPDATE studies SET delivery = 'merged' WHERE progress LIKE '%"merge":_"written"%' OR progress LIKE '%"merge":"unchanged"%';
CREATE INDEX awaited_winners ON studies (job_id) WHERE delivery = 'awaited';

ALTER TABLE tokens ADD COLUMN limits TEXT NOT NULL DEFAULT '{}'; -- JSON TokenLimits

-- Data that clients have uploaded, or found present, for a job that they are about to submit.
CREATE TABLE uploads (
    digest TEXT PRIMARY KEY,
    -- How many of those submissions are still to come.
    claims BIGINT NOT NULL,
    touched_ms BIGINT NOT NULL
);

-- 1 if an operator has taken the device out of service.
ALTER TABLE quarantine ADD COLUMN drained BIGINT NOT NULL DEFAULT 0;

-- When one of its workers last connected.
ALTER TABLE pools ADD COLUMN arrived_ms BIGINT NOT NULL DEFAULT 0;
