//! `tunefleet verify`.

use anyhow::anyhow;
use serde_json::{Value as Json, json};
use tunefleet_client::Client;
use tunefleet_shared::problem::Input;
use tunefleet_shared::trial::{FailureKind, Protocol, Trial};
use tunefleet_shared::wire::{JobSettings, JobState, Search, StrategyName, StudyStatus};
use tunefleet_worker::CompilePool;

use crate::args::Verify;
use crate::exit::{Exit, OrBadInput};
use crate::local::{Devices, Ended, Item, Local};
use crate::machine;
use crate::state::State;
use crate::view::{self, Output, results};

/// How many failures of a study are shown as text.
const SHOWN: usize = 20;

struct Verified<'a> {
    study: &'a StudyStatus,
    failures: Vec<Trial>,
}

pub(super) async fn run(args: Verify, output: Output) -> Result<(), Exit> {
    let mut inputs =
        args.paths.reading(args.checking.checking(), &args.pin).read(&args.inputs).or_bad_input()?;
    if let Some(input) = inputs.iter().find(|input| !input.problem.has_reference()) {
        return Err(Exit::BadInput(anyhow!(
            "{}: there is no reference to verify against",
            input.path.display()
        )));
    }
    let real = machine::open_for(&inputs, &args.device, &CompilePool::open(), false).await.or_bad_input()?;
    let (_references, state) =
        (tunefleet_worker::compute_on_host(&mut inputs).await.or_bad_input()?, tempfile::tempdir()?);
    let local = Local::start(State::take_now(state.path())?).await?;
    let protocol = args.measuring.protocol(&inputs);
    let item = |input: Input| {
        let mut classes = Vec::from_iter(real.iter().map(|own| own.device().class.clone()));
        classes.retain(|class| class.backend == input.problem.needs().backend);
        Item { input, classes, incumbents: Default::default(), priors: Vec::new() }
    };
    let items: Vec<_> = inputs.into_iter().map(item).collect();
    let settings = JobSettings {
        search: Search { strategy: StrategyName::Random, max_evals: args.max_evals, ..Search::default() },
        protocol: Protocol { iterations: protocol.iterations.or(Some(1)), ..protocol },
        remeasure: true,
    };
    let devices = Devices { real, ..Devices::default() };
    let Ended { status, worked, .. } =
        local.run(devices, &items, settings, super::stop_signal()?, |_| ()).await?;
    let mut all = Vec::new();
    for study in &status.studies {
        all.push(Verified::collect(&local.client, study).await?);
    }
    worked.and(local.stop().await)?;

    all.iter().for_each(Verified::explain);
    let header = ["key", "size", "device", "checked", "right", "wrong", "cannot launch"];
    output.print(&all.iter().map(Verified::document).collect::<Json>(), || {
        view::table(header, all.iter().map(Verified::row))
    });
    match status.job.state {
        JobState::Running => Err(Exit::Interrupted),
        _ if all.iter().all(Verified::passes) => Ok(()),
        _ => Err(Exit::Reported),
    }
}

impl<'a> Verified<'a> {
    async fn collect(client: &Client, study: &'a StudyStatus) -> anyhow::Result<Self> {
        let mut failures = Vec::new();
        let keep = |_: &StudyStatus, trial: &Trial| {
            failures.extend(trial.outcome.failure().map(|_| trial.clone()));
            Ok(())
        };
        results::for_each(client, std::slice::from_ref(study), keep).await?;
        let finalists = study.finals().into_iter().flat_map(|finals| &finals.others);
        failures.extend(finalists.filter(|trial| trial.outcome.failure().is_some()).cloned());
        Ok(Self { study, failures })
    }

    /// A configuration that the device refuses to launch is not wrong.
    fn wrong(&self) -> impl Iterator<Item = &Trial> {
        self.failures
            .iter()
            .filter(|trial| trial.outcome.failure().is_some_and(|own| own.kind != FailureKind::LaunchError))
    }

    /// Whether the check could have failed at all.
    fn is_telling(&self) -> bool {
        self.study
            .finals()
            .and_then(|finals| finals.winner.outcome.timing())
            .is_some_and(|timing| timing.verified)
    }

    fn passes(&self) -> bool {
        self.is_telling() && self.wrong().next().is_none()
    }

    fn explain(&self) {
        let name = view::title(self.study);
        for Trial { config, outcome } in self.wrong().take(SHOWN) {
            outcome.failure().inspect(|failure| {
                view::say(format_args!("{name}: {}: {failure}", config.describe(&self.study.parameters)))
            });
        }
        if !self.is_telling() {
            let reason =
                self.study.error().unwrap_or("nothing is verified: a kernel that does nothing would pass");
            view::say(format_args!("error: {name}: {reason}"));
        }
    }

    fn row(&self) -> [String; 7] {
        let (study, wrong) = (self.study, self.wrong().count());
        let right = study.tally.trials().saturating_sub(self.failures.len() as u64);
        let checked = format!("{} of {}", study.tally.trials(), study.space);
        let refused = self.failures.len() - wrong;
        [
            study.key.clone(),
            study.problem_size.to_string(),
            study.device.to_string(),
            checked,
            right.to_string(),
            wrong.to_string(),
            refused.to_string(),
        ]
    }

    fn document(&self) -> Json {
        let StudyStatus { key, problem_size, device, tally, parameters, .. } = self.study;
        let failures: Json = self.failures.iter().map(|trial| view::trial_json(parameters, trial)).collect();
        json!({"key": key, "problem_size": problem_size, "device": device.name, "trials": tally.trials(), "passes": self.passes(), "failures": failures})
    }
}
