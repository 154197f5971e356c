//! The library under the command line, in a process that is not the one that it starts as its child.

use std::sync::{Arc, Mutex};

use serde_json::json;
use tunefleet_tuner::inputs::ProblemBuilder;
use tunefleet_tuner::tune::{TuneOptions, Tuned};
use tunefleet_tuner::{CHILD_COMMAND, CancellationToken, ChildProgram, Event, Tuner};

use crate::support::*;

/// `v = 2` is the quickest and wrong.
fn problem() -> ProblemBuilder {
    ProblemBuilder::new("double")
        .size("n", 2)
        .parameter("v", [0, 1, 2])
        .kernel(
            "k",
            "k.c",
            "float k(int* y, const int* x) { y[0] = 2 * x[0]; y[1] = (v < 2) * 2 * x[1]; return 3 - v; }",
        )
        .setting(&["kernel", "returns_time"], json!(true))
        .array("y", &[0, 0])
        .array("x", &[3, 4])
        .expect("y", &[6, 8])
}

async fn tune(scratch: &Scratch, tuner: &Tuner) -> tunefleet_tuner::Result<Tuned> {
    let options =
        TuneOptions { state: Some(scratch.path("state")), ..TuneOptions::new(scratch.path("wisdom")) };
    tuner.tune(&[problem().into()], &options, &CancellationToken::new()).await
}

#[tokio::test(flavor = "multi_thread")]
async fn a_problem_built_in_memory_is_tuned_and_its_progress_is_reported() {
    let scratch = Scratch::new();
    let program = ChildProgram::new(env!("CARGO_BIN_EXE_tunefleet"), vec![CHILD_COMMAND.into()]);
    let trials_seen = Arc::new(Mutex::new(0));
    let seen = trials_seen.clone();
    let tuner = Tuner::new(program, move |event| {
        if let Event::Progress(job) = event {
            *seen.lock().unwrap() = job.studies.iter().map(|study| study.tally.trials()).sum();
        }
    });
    let tuned = tune(&scratch, &tuner).await.unwrap();
    assert!(tuned.error.is_none() && !tuned.is_unfinished);
    assert_eq!(*trials_seen.lock().unwrap(), 3);
    let record = &scratch.records("wisdom/double.wisdom")[0];
    assert_eq!([&record["config"], &record["verified"]], [&json!([1]), &json!(true)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_child_program_that_is_not_tunefleet_is_named_and_blames_no_configuration() {
    let tuner = Tuner::new(ChildProgram::new("/bin/true", Vec::new()), |_| ());
    let error = anyhow::Error::from(tune(&Scratch::new(), &tuner).await.err().unwrap());
    assert!(format!("{error:#}").contains("cannot start /bin/true as the compiler process"), "{error:#}");
}
