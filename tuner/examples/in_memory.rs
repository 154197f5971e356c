//! Builds a problem in memory and tunes it on this machine's processor.
//!
//! `cargo run --release -p tunefleet-tuner --example in_memory`

use anyhow::Context;
use tunefleet_tuner::inputs::ProblemBuilder;
use tunefleet_tuner::tune::TuneOptions;
use tunefleet_tuner::{CHILD_COMMAND, CancellationToken, ChildProgram, Event, Tuner, run_child};

const SIDE: usize = 512;

const TRANSPOSE: &str = "
void transpose(float* to, const float* from, int n) {
    for (int row = 0; row < n; row += rows)
        for (int column = 0; column < n; column += columns)
            for (int i = row; i < row + rows; i++)
                for (int j = column; j < column + columns; j++)
                    to[j * n + i] = from[i * n + j];
}";

fn main() -> anyhow::Result<()> {
    // Compilers and kernels run in child processes, which are this program again.
    if let [_, command, role] = &std::env::args().collect::<Vec<_>>()[..]
        && command == CHILD_COMMAND
    {
        return run_child(role);
    }
    tokio::runtime::Runtime::new()?.block_on(tune())
}

async fn tune() -> anyhow::Result<()> {
    let matrix: Vec<f32> = (0..SIDE * SIDE).map(|index| index as f32).collect();
    let transposed: Vec<f32> =
        (0..SIDE * SIDE).map(|index| matrix[index % SIDE * SIDE + index / SIDE]).collect();
    let problem = ProblemBuilder::new("transpose")
        .size("n", SIDE as u32)
        .parameter("rows", [1, 8, 32])
        .parameter("columns", [1, 8, 32])
        .restrictions(&["rows * columns <= 256"])
        .kernel("transpose", "transpose.c", TRANSPOSE)
        .array("to", &vec![0.0f32; SIDE * SIDE])
        .array("from", &matrix)
        .scalar("n", "int", "n")
        .expect("to", &transposed);

    let tuner = Tuner::new(ChildProgram::this_executable(), |event| {
        if let Event::Warning(text) | Event::Error(text) = event {
            eprintln!("{text}");
        }
    });
    let folder = tempfile::tempdir()?;
    let options = TuneOptions { state: Some(folder.path().join("state")), ..TuneOptions::new(folder.path()) };
    let tuned = tuner.tune(&[problem.into()], &options, &CancellationToken::new()).await?;

    let study = &tuned.studies[0];
    let winner = &study.finals().context("there is no winner")?.winner;
    let timing = winner.outcome.timing().context("the winner has no time")?;
    let config = winner.config.describe(&study.parameters);
    println!(
        "{config} is the best of {} and takes {}; verified: {}",
        study.tally.trials(),
        timing.median(),
        timing.verified
    );
    Ok(())
}
