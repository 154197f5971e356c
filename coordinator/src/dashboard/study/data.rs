//! All of a study's trials, in a form that is small and quick to go through.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;
use tunefleet_shared::metric::Metric;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::{FailureKind, Timing, Trial};
use tunefleet_shared::wire::StudyStatus;
use tunefleet_shared::{Digest, Value};

use crate::Coordinator;
use crate::db::trials;
use crate::error::Result;

/// How many trials are read at a time. Other requests can use the database between two batches.
const BATCH: i64 = 2000;
/// The most causes that are listed for each kind of failure. Further ones are counted together.
const MAX_CAUSES: usize = 20;

#[derive(Default)]
pub(crate) struct Trials {
    /// In the order in which they were stored.
    pub(super) rows: Vec<Row>,
    /// One for each parameter.
    pub(super) columns: Vec<Column>,
    /// The counters that the study's metrics read.
    pub(super) counters: Vec<String>,
    pub(super) causes: BTreeMap<(FailureKind, Option<String>), Cause>,
}

pub(super) struct Row {
    pub time: Option<f64>,
    /// The value of the objective, of which lower is better.
    pub cost: Option<f64>,
    pub energy: Option<f64>,
    pub output_error: Option<f64>,
    /// The values of [`Trials::counters`].
    pub counters: Box<[Option<f64>]>,
    pub failure: Option<FailureKind>,
}

#[derive(Clone, Default)]
pub(super) struct Column {
    /// The parameter's values that occur among the trials, in order.
    pub values: Vec<Value>,
    /// For each row, a position in `values`.
    pub codes: Vec<u32>,
    /// The position of each value in `values`, by its JSON. It is used only while trials are being added.
    known: HashMap<String, u32>,
}

/// Failures whose first lines differ only in numbers.
pub(super) struct Cause {
    pub count: u64,
    pub first: Trial,
}

/// The part of a trial that the dashboard needs. Its values stay unparsed, since parsing them would take most of the
/// time.
#[derive(Deserialize)]
struct Brief<'a> {
    #[serde(borrow)]
    config: Vec<&'a RawValue>,
    outcome: BriefOutcome,
}

#[derive(Deserialize)]
struct BriefOutcome {
    ok: Option<Timing>,
}

impl Column {
    fn add(&mut self, json: &str) -> Result<()> {
        let code = self.known.get(json).copied().unwrap_or(self.values.len() as u32);
        if code as usize == self.values.len() {
            self.values.push(serde_json::from_str(json)?);
            self.known.insert(json.into(), code);
        }
        self.codes.push(code);
        Ok(())
    }

    fn sort(&mut self) {
        self.known = HashMap::new();
        let mut all: Vec<(Value, u32)> = self.values.drain(..).zip(0..).collect();
        let number = |value: &Value| value.to_float().unwrap_or(f64::INFINITY);
        all.sort_by(|(a, _), (b, _)| {
            number(a).total_cmp(&number(b)).then_with(|| a.to_string().cmp(&b.to_string()))
        });
        let mut places = vec![0; all.len()];
        all.iter().zip(0..).for_each(|((_, code), place)| places[*code as usize] = place);
        self.codes.iter_mut().for_each(|code| *code = places[*code as usize]);
        self.values = all.into_iter().map(|(value, _)| value).collect();
    }

    pub(super) fn value(&self, row: usize) -> &Value {
        &self.values[self.codes[row] as usize]
    }
}

impl Trials {
    pub(super) fn config(&self, row: usize) -> Config {
        Config(self.columns.iter().map(|column| column.value(row).clone()).collect())
    }

    fn add(&mut self, batch: &str, has_objective: bool) -> Result<()> {
        for (cost, json) in batch.lines().filter_map(|line| line.split_once('|')) {
            let Brief { config, outcome } = serde_json::from_str(json)?;
            if config.len() != self.columns.len() {
                continue;
            }
            self.columns.iter_mut().zip(config).try_for_each(|(column, value)| column.add(value.get()))?;
            let output_error = outcome.ok.as_ref().and_then(|timing| timing.output_error);
            let counted = |name: &String| outcome.ok.as_ref()?.counters.get(name);
            let counters = self.counters.iter().map(counted).collect();
            let (time, energy, failure) = match outcome.ok {
                Some(timing) => (Some(timing.median().0), timing.energy(), None),
                None => (None, None, self.add_failure(serde_json::from_str(json)?)),
            };
            self.rows.push(Row {
                time,
                cost: if has_objective { cost.parse().ok() } else { time },
                energy,
                output_error,
                counters,
                failure,
            });
        }
        Ok(())
    }

    fn add_failure(&mut self, trial: Trial) -> Option<FailureKind> {
        let (kind, words) =
            trial.outcome.failure().map(|failure| (failure.kind, without_numbers(failure.headline())))?;
        let mut key = (kind, Some(words));
        if !self.causes.contains_key(&key)
            && self.causes.keys().filter(|own| own.0 == kind).count() >= MAX_CAUSES
        {
            key.1 = None;
        }
        self.causes.entry(key).or_insert(Cause { count: 0, first: trial }).count += 1;
        Some(kind)
    }
}

fn without_numbers(line: &str) -> String {
    let is_number = |word: &&str| word.starts_with(|c: char| c.is_ascii_digit());
    line.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty() && !is_number(word))
        .collect::<Vec<_>>()
        .join(" ")
}

impl Coordinator {
    pub(super) async fn all_trials(&self, study: &StudyStatus) -> Result<Arc<Trials>> {
        let load = async {
            let fetch =
                async |after| trials::lines(&mut *self.db.connection().await?, study.id, after, BATCH).await;
            let mut all = Trials {
                columns: vec![Column::default(); study.parameters.len()],
                counters: Metric::counters(&study.metrics),
                ..Trials::default()
            };
            let (mut batch, has_objective) = (fetch(0).await?, study.objective.is_some());
            while let Some((last, lines)) = batch {
                let adding = spawn_blocking(move || all.add(&lines, has_objective).map(|()| all));
                batch = fetch(last).await?;
                all = adding.await??;
            }
            all.columns.iter_mut().for_each(Column::sort);
            Ok(Arc::new(all))
        };
        // The tally changes with every trial that is added or replaced.
        self.catalog.trials.get_or_insert_async(&Digest::of(&(study.id, &study.tally)), load).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn causes_differ_in_words_and_not_in_numbers() {
        let [a, b, c] = [
            "k.cu(3): uses 0xc00 bytes of v2",
            "k.cu(14): uses -1.5 bytes of v2",
            "k.cu(3): uses 1 bytes of v3",
        ]
        .map(without_numbers);
        assert!(a == b && a != c);
    }
}
