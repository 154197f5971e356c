//! `tunefleet verify`.

use serde_json::{Value as Json, json};
use tunefleet_shared::trial::Trial;
use tunefleet_tuner::verify::{Verified, VerifiedStudy, VerifyOptions};
use tunefleet_tuner::{Tuner, results};

use crate::args::{self, Verify};
use crate::exit::Exit;
use crate::view::{self, Output};

/// How many failures of a study are shown as text. The JSON has them all.
const SHOWN_FAILURES: usize = 20;

pub(super) async fn run(tuner: &Tuner, args: Verify, output: Output) -> Result<(), Exit> {
    let options = VerifyOptions {
        reading: args.paths.read_options(args.checking.checking(), &args.pin),
        max_evals: args.max_evals,
        devices: args.device,
        protocol: args.measuring.protocol(),
    };
    let verification = tuner.prepare_verification(&args::sources(&args.inputs), &options).await?;
    let Verified { studies, was_interrupted } = verification.run(&super::stop_signal()?).await?;

    studies.iter().for_each(explain);
    let header = ["key", "size", "device", "checked", "right", "wrong", "cannot launch"];
    output.print(&studies.iter().map(document).collect::<Json>(), || {
        view::table(header, studies.iter().map(row))
    });
    if was_interrupted {
        Err(Exit::Interrupted)
    } else if studies.iter().all(VerifiedStudy::passes) {
        Ok(())
    } else {
        Err(Exit::Reported)
    }
}

fn explain(verified: &VerifiedStudy) {
    let study = &verified.study;
    let name = view::title(study);
    for Trial { config, outcome } in verified.wrong().take(SHOWN_FAILURES) {
        if let Some(failure) = outcome.failure() {
            view::say(format_args!("{name}: {}: {failure}", config.describe(&study.parameters)));
        }
    }
    if let Some(reason) = study.tally.skip_reason.as_ref().filter(|_| study.tally.skipped > 0) {
        view::say(format_args!(
            "error: {name}: {} configurations could not be built: {reason}",
            study.tally.skipped
        ));
    }
    let timing = study.finals().and_then(|finals| finals.winner.outcome.timing());
    let unchecked = timing.map_or(&[][..], |timing| &timing.unchecked);
    unchecked.iter().for_each(|output| view::say(format_args!("error: {name}: not verified: {output}")));
    if !verified.is_meaningful() && unchecked.is_empty() {
        let reason = study.error().unwrap_or("nothing is verified: a kernel that does nothing would pass");
        view::say(format_args!("error: {name}: {reason}"));
    }
}

fn row(verified: &VerifiedStudy) -> [String; 7] {
    let VerifiedStudy { study, failures } = verified;
    let wrong = verified.wrong().count();
    [
        study.key.clone(),
        study.problem_size.to_string(),
        study.device.to_string(),
        format!("{} of {}", study.tally.trials(), study.space),
        study.tally.trials().saturating_sub(failures.len() as u64).to_string(),
        wrong.to_string(),
        (failures.len() - wrong).to_string(),
    ]
}

fn document(verified: &VerifiedStudy) -> Json {
    let VerifiedStudy { study, failures } = verified;
    json!({
        "key": study.key,
        "problem_size": study.problem_size,
        "device": study.device.name,
        "trials": study.tally.trials(),
        "passes": verified.passes(),
        "failures": failures.iter().map(|trial| results::json::trial(&study.parameters, trial, [])).collect::<Json>(),
    })
}
