//! `tunefleet tune`.

use tunefleet_tuner::Tuner;
use tunefleet_tuner::tune::{TuneOptions, Tuned};

use crate::args::{self, Tune};
use crate::exit::Exit;
use crate::view::{self, Output, summary, timings};

pub(super) async fn run(tuner: &Tuner, args: Tune, output: Output) -> Result<(), Exit> {
    let options = TuneOptions {
        job: args.search.job_options(&args.paths, &args.checking, &args.measuring),
        conflict: args.conflict(),
        wisdom: args.output,
        results: args.results,
        state: args.state,
        compile_cache_bytes: args.cache.bytes(),
        devices: args.device,
        replay: args.replay.options(),
        dashboard: args.dashboard,
    };
    let Some(mut tuning) = tuner.prepare_tuning(&args::sources(&args.inputs), &options).await? else {
        summary::print(output, &[]);
        return Ok(());
    };
    let stop = super::stop_signal()?;
    let mut tuned = tuning.run(&stop).await?;
    summary::print(output, &tuned.studies);
    if args.dashboard.is_some() && tuned.error.is_none() && !stop.is_cancelled() {
        view::say("the devices are free, and the dashboard stays up until Ctrl-C");
        stop.cancelled().await;
    }
    let (timings, closed) = tuning.close().await;
    if args.timings {
        timings::say(&timings);
    }
    tuned.error = tuned.error.or(closed.err());
    ending(&tuned)
}

/// Says why a run has ended early, if it has, and gives its exit code.
pub(super) fn ending(tuned: &Tuned) -> Result<(), Exit> {
    const RESUMES: &str = "what was measured is kept, and the same command resumes";
    match &tuned.error {
        Some(error) => {
            view::say(format_args!("error: {error:#}"));
            if tuned.is_unfinished {
                view::say(RESUMES);
            }
            Err(Exit::Reported)
        }
        None if tuned.is_unfinished => {
            view::say(format_args!("interrupted; {RESUMES}"));
            Err(Exit::Interrupted)
        }
        None => summary::verdict(&tuned.studies),
    }
}
