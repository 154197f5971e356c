//! Caches of what never changes: problems, their domains, the plans of studies, and released files.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use quick_cache::sync::Cache;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tunefleet_search::Results;
use tunefleet_shared::device::Attributes;
use tunefleet_shared::metric::Objective;
use tunefleet_shared::problem::{MAX_PROBLEM_BYTES, Problem};
use tunefleet_shared::recording::Prior;
use tunefleet_shared::space::{Config, Domain, Space};
use tunefleet_shared::wire::{JobId, StudyId, Submission};
use tunefleet_shared::wisdom::{self, WisdomFile};
use tunefleet_shared::{Digest, Invalid};

use crate::Coordinator;
use crate::dashboard::Trials;
use crate::db::jobs;
use crate::db::studies;
use crate::error::Result;
use crate::model::{ProblemOutline, Spec};
use crate::schedule::SyncedSearch;

pub(crate) struct Catalog {
    problems: Cache<Digest, Arc<Problem>>,
    outlines: Cache<Digest, Arc<ProblemOutline>>,
    released_files: Cache<Digest, Arc<WisdomFile>>,
    /// The files that running studies compare their winners with, by a digest of their text or of their metadata.
    present_files: Cache<Digest, Arc<WisdomFile>>,
    /// By the job and the date of its kernels, which rises whenever a resumed job gets another submission.
    submissions: Cache<(JobId, i64), Arc<Submission>>,
    domains: Cache<(Digest, Attributes), Arc<Domain>>,
    plans: Cache<StudyId, Arc<Plan>>,
    /// The trials that the dashboard shows, by the digest of a study and its tally.
    pub trials: Cache<Digest, Arc<Trials>>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            problems: Cache::new(16),
            outlines: Cache::new(65_536),
            released_files: Cache::new(512),
            present_files: Cache::new(16),
            submissions: Cache::new(32),
            domains: Cache::new(32),
            plans: Cache::new(512),
            trials: Cache::new(4),
        }
    }
}

/// All that is fixed about a study.
pub(crate) struct Plan {
    pub id: StudyId,
    pub job: JobId,
    pub entry: usize,
    pub spec: Spec,
    pub domain: Arc<Domain>,
    /// Only the parameters.
    pub space: Space,
    pub default: Config,
    /// What the job brought to steer the search.
    pub priors: Vec<Results>,
    /// Configurations that the job says have won elsewhere.
    pub prior_winners: Vec<Config>,
    /// What the job names as the application's present configuration on this class.
    pub named_incumbent: Option<Config>,
    /// What the key's selector picks here, which an application runs until this study has a record.
    pub selected: Option<Config>,
    pub evidence_scopes: [Digest; 2],
    /// The parameters that set the block size.
    pub block_parameters: Vec<usize>,
    /// Held through each transaction on the study, so that requests queue here and not on
    /// database connections.
    pub search: Mutex<Option<SyncedSearch>>,
}

/// What a crash holds for, which is the code, its inputs and the platform. Then what a wrong output holds for, which
/// is the same and how the outputs are judged.
pub(crate) fn evidence_scopes(problem: &Problem, platform: Digest) -> [Digest; 2] {
    let code = problem.code_digest();
    [problem.input_digest(), problem.data_digest()].map(|data| Digest::of(&(code, data, platform)))
}

impl Plan {
    /// The name of the wisdom file that its winner goes into.
    pub(crate) fn file_name(&self) -> String {
        wisdom::file_name(&self.spec.key)
    }

    /// Reads that file. An empty text is a new one.
    pub(crate) fn parse_wisdom(&self, text: &str) -> Result<WisdomFile, Invalid> {
        WisdomFile::parse_for(
            text,
            &self.spec.key,
            &self.space,
            &Objective::label(self.spec.objective.as_ref()),
        )
    }
}

impl Coordinator {
    pub(crate) async fn problem(&self, digest: Digest) -> Result<Arc<Problem>> {
        let load = async {
            let bytes = self.store.read(digest, MAX_PROBLEM_BYTES).await?;
            Ok(Arc::new(spawn_blocking(move || Problem::decode(&bytes)).await??))
        };
        self.catalog.problems.get_or_insert_async(&digest, load).await
    }

    pub(crate) async fn outline(&self, digest: Digest) -> Result<Arc<ProblemOutline>> {
        let load = async {
            let problem = self.problem(digest).await?;
            Ok(Arc::new(ProblemOutline {
                key: problem.key.clone(),
                size: problem.size,
                parameters: problem.space.names(),
                version: Digest::of(&(problem.code_digest(), &problem.space.parameters)),
                needs: problem.needs(),
            }))
        };
        self.catalog.outlines.get_or_insert_async(&digest, load).await
    }

    pub(crate) async fn released_file(&self, digest: Digest) -> Result<Arc<WisdomFile>> {
        let load = async { Ok(Arc::new(WisdomFile::open(&self.store.wisdom(digest).await?)?)) };
        self.catalog.released_files.get_or_insert_async(&digest, load).await
    }

    pub(crate) async fn prior(&self, digest: Digest) -> Result<Prior> {
        Ok(Prior::decode(&self.store.read(digest, MAX_PROBLEM_BYTES).await?)?)
    }

    pub(crate) async fn domain(&self, digest: Digest, device: &Attributes) -> Result<Arc<Domain>> {
        let build = async {
            let (problem, device) = (self.problem(digest).await?, device.clone());
            Ok(Arc::new(spawn_blocking(move || problem.domain(&device)).await??))
        };
        self.catalog.domains.get_or_insert_async(&(digest, device.clone()), build).await
    }

    /// A job's submission has all of its problems, so reading it for each study would take quadratic time.
    pub(crate) async fn submission(&self, job: JobId) -> Result<Arc<Submission>> {
        let load = async { Ok(Arc::new(jobs::submission(&mut *self.db.connection().await?, job).await?)) };
        let kernels_ms = jobs::kernels_ms(&mut *self.db.connection().await?, job).await?;
        self.catalog.submissions.get_or_insert_async(&(job, kernels_ms), load).await
    }

    /// Parses the text of a wisdom file, unless that has been done.
    pub(crate) fn parsed_wisdom(&self, text: &str) -> Result<Arc<WisdomFile>, Invalid> {
        let parse = || WisdomFile::open(text).map(Arc::new);
        self.catalog.present_files.get_or_insert_with(&Digest::of_bytes(text.as_bytes()), parse)
    }

    /// A wisdom file of this machine, or None if it cannot be read. Each study asks for it several times, and it has a
    /// record for each study, so it is read again only when it has changed.
    pub(crate) async fn wisdom_on_disk(&self, path: PathBuf) -> Result<Option<Arc<WisdomFile>>> {
        let Ok(file) = tokio::fs::metadata(&path).await else { return Ok(None) };
        let version = Digest::of(&(file.dev(), file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        if let Some(known) = self.catalog.present_files.get(&version) {
            return Ok(Some(known));
        }
        let Ok(read) = spawn_blocking(move || wisdom::read_file(&path)).await?.map(Arc::new) else {
            return Ok(None);
        };
        self.catalog.present_files.insert(version, read.clone());
        Ok(Some(read))
    }

    pub(crate) async fn plan(&self, id: StudyId) -> Result<Arc<Plan>> {
        let load = async {
            let (job, entry, spec) = studies::spec(&mut *self.db.connection().await?, id).await?;
            let problem = self.problem(spec.problem).await?;
            let submission = self.submission(job).await?;
            let mut priors = Vec::new();
            let mut prior_winners = Vec::new();
            for &digest in &submission.entries[entry].priors {
                // A prior may be missing, since priors are removed once their job has ended. They are only hints, so
                // that is no error.
                let prior = self
                    .prior(digest)
                    .await
                    .inspect_err(|error| tracing::debug!(%error, "a prior is left out"));
                let Ok(Prior { results, winners, .. }) = prior else { continue };
                prior_winners.extend(winners);
                if !results.is_empty() {
                    priors.push(
                        results.into_iter().map(|(config, time)| (config, time.map(|time| time.0))).collect(),
                    );
                }
            }

            let block = problem.launches.iter().flat_map(|launch| &launch.block);
            Ok(Arc::new(Plan {
                id,
                job,
                entry,
                domain: self.domain(spec.problem, &spec.class.attributes).await?,
                space: Space { parameters: problem.space.parameters.clone(), ..Space::default() },
                default: problem.space.default_config(),
                priors,
                prior_winners,
                named_incumbent: submission.entries[entry].incumbents.get(&spec.class.name).cloned(),
                selected: self.pick_of_selector(&spec).await?,
                evidence_scopes: evidence_scopes(&problem, spec.platform),
                block_parameters: block.flat_map(|size| size.reads(&problem.space.parameters)).collect(),
                spec,
                search: Mutex::new(None),
            }))
        };
        self.catalog.plans.get_or_insert_async(&id, load).await
    }
}
