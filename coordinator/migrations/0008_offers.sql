-- A lease request finds a job's next studies, and when the job was last served, without reading all of its studies.
DROP INDEX offering_studies;
CREATE INDEX offers_by_entry ON studies (job_id, platform, entry) WHERE offers = 1;
CREATE INDEX offers_by_turn ON studies (job_id, platform, served_ms) WHERE offers = 1;
