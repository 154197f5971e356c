-- What a worker found amiss with a device and its machine when it started.
ALTER TABLE slots ADD COLUMN findings TEXT NOT NULL DEFAULT '[]'; -- JSON list of Finding
