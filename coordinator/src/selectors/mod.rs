//! Makes the selector of a wisdom file from the studies that its records came from.

mod study;

use std::collections::{HashMap, HashSet};

use tokio::task::spawn_blocking;
use tunefleet_search::selector::{self as fitting, Observation};
use tunefleet_shared::Digest;
use tunefleet_shared::device::Attributes;
use tunefleet_shared::problem::Problem;
use tunefleet_shared::selector::{Choice, FORMAT, Rule, SelectorFile, conditions_on_size};
use tunefleet_shared::space::Config;
use tunefleet_shared::wisdom::{Listing, WisdomFile};

use crate::Coordinator;
use crate::db::{evidence, trials};
use crate::error::Result;

/// With a single study, a selector could only repeat its record.
const MIN_STUDIES: usize = 2;
/// A device gets no rule if it has over this many records for each one that the rule would rest on. Its nearest
/// record is then the better guess.
const MAX_RECORDS_PER_TUNED_SIZE: usize = 2;

/// What the studies of one version of a kernel have found.
struct Findings {
    /// A digest of the kernel's sources.
    sources: Digest,
    parameters: Vec<String>,
    observations: Vec<Observation>,
    /// The configurations that have failed in any of them.
    failed: HashSet<Config>,
    /// For each device, the distinct sets of restrictions and limits that its studies had.
    constraints: HashMap<String, HashMap<Digest, (Problem, Attributes)>>,
    /// The scopes under which other jobs keep their evidence against these studies' configurations.
    evidence_scopes: Vec<[Digest; 2]>,
}

impl Findings {
    /// The configuration with all that these devices' studies ask of the size. None if it must never be picked.
    fn admit(&self, config: &Config, devices: &[&str]) -> Option<Choice> {
        if self.failed.contains(config) {
            return None;
        }
        let mut conditions = Vec::new();
        for (problem, attributes) in devices.iter().flat_map(|device| self.constraints[*device].values()) {
            for condition in conditions_on_size(problem, attributes, config)? {
                if !conditions.contains(&condition) {
                    conditions.push(condition);
                }
            }
        }
        conditions.sort_by_cached_key(Digest::of);
        Some(Choice { config: config.clone(), conditions })
    }
}

impl Coordinator {
    /// The selector for a file, or None if too little is known of its records. `previous` is the one that it replaces.
    /// Its rules stay where they rest on more than this database has, as when another machine has made them.
    pub async fn selector_for(
        &self,
        file: &WisdomFile,
        previous: Option<SelectorFile>,
    ) -> anyhow::Result<Option<SelectorFile>> {
        Ok(self.make_selector(file, previous).await?)
    }

    pub(crate) async fn make_selector(
        &self,
        file: &WisdomFile,
        previous: Option<SelectorFile>,
    ) -> Result<Option<SelectorFile>> {
        let previous = previous.filter(|previous| previous.fits(file));
        if file.records().count() < MIN_STUDIES {
            return Ok(None);
        }
        let Some(findings) = self.findings(file).await? else { return Ok(previous) };
        let (findings, mut rules) = self.fit_rules(findings).await?;
        let is_of_same_kernel = |previous: &SelectorFile| {
            previous.sources == findings.sources && previous.parameters == findings.parameters
        };
        let earlier_rules =
            previous.filter(is_of_same_kernel).map(|previous| previous.rules).unwrap_or_default();
        if findings.observations.len() < MIN_STUDIES && earlier_rules.is_empty() {
            return Ok(None);
        }
        for earlier in earlier_rules {
            let has_failed_since =
                earlier.choices.iter().any(|choice| findings.failed.contains(&choice.config));
            let is_outdone =
                |new: &Rule| new.device == earlier.device && new.tuned_sizes >= earlier.tuned_sizes;
            if !has_failed_since && !rules.iter().any(is_outdone) {
                rules.retain(|new| new.device != earlier.device);
                rules.push(earlier);
            }
        }
        rules.retain(|rule| is_warranted(rule, file));
        rules.sort_by(|a, b| a.device.cmp(&b.device));
        let (sources, parameters) = (findings.sources, findings.parameters.clone());
        let selector = SelectorFile { format: FORMAT, key: file.key.clone(), parameters, sources, rules };
        Ok(Some(selector).filter(|selector| !selector.rules.is_empty()))
    }

    /// Fits again for as long as some job has evidence against a configuration that was picked.
    async fn fit_rules(&self, mut findings: Findings) -> Result<(Findings, Vec<Rule>)> {
        loop {
            let rules;
            (findings, rules) = spawn_blocking(move || {
                let rules =
                    fitting::fit(&findings.observations, &|config, devices| findings.admit(config, devices));
                (findings, rules)
            })
            .await?;
            let picked: HashSet<_> =
                rules.iter().flat_map(|rule| &rule.choices).map(|choice| &choice.config).collect();
            let known_failures = findings.failed.len();
            let mut db = self.db.connection().await?;
            for config in picked {
                for scopes in &findings.evidence_scopes {
                    let identities = scopes.map(|scope| trials::identity(scope, config));
                    if !evidence::find(&mut db, &identities).await?.is_empty() {
                        findings.failed.insert(config.clone());
                        break;
                    }
                }
            }
            if findings.failed.len() == known_failures {
                return Ok((findings, rules));
            }
        }
    }

    /// The newest record that this database has a study for decides which version of the kernel counts. Unverified
    /// records count only if there are no others, since their studies may rank wrong configurations first.
    async fn findings(&self, file: &WisdomFile) -> Result<Option<Findings>> {
        let mut records: Vec<&Listing> =
            file.best().into_values().filter(|record| !record.is_converted()).collect();
        if records.iter().any(|record| record.is_verified()) {
            records.retain(|record| !record.is_unverified());
        }
        records.sort_by_key(|record| std::cmp::Reverse((record.noted("date"), record.job())));
        let mut findings: Option<Findings> = None;
        for record in records {
            let Some((study, problem)) = self.study_of(record).await? else { continue };
            let sources = Digest::of(&problem.sources);
            let findings = findings.get_or_insert_with(|| Findings {
                sources,
                parameters: study.parameters.clone(),
                observations: Vec::new(),
                failed: HashSet::new(),
                constraints: HashMap::new(),
                evidence_scopes: Vec::new(),
            });
            if findings.sources == sources && findings.parameters == study.parameters {
                self.add_study(findings, &study, &problem).await?;
            }
        }
        Ok(findings.filter(|findings| file.has_parameters(&findings.parameters)))
    }
}

/// Whether a device's rule rests on enough of its records, and whether it has any left.
fn is_warranted(rule: &Rule, file: &WisdomFile) -> bool {
    rule.device.as_ref().is_none_or(|device| {
        let records = file.records().filter(|record| record.device == *device).count();
        (1..=MAX_RECORDS_PER_TUNED_SIZE * rule.tuned_sizes).contains(&records)
    })
}
