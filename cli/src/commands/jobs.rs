//! `tunefleet submit`, `status` and `cancel`.

use serde_json::json;
use tunefleet_client::Client;
use tunefleet_shared::wire::{JobId, JobState, JobSummary, Submission};
use tunefleet_tuner::{CancellationToken, Tuner, job};

use crate::args::{self, Cancel, JobArgs, Status, Submit};
use crate::exit::Exit;
use crate::view::{self, Output, summary};

pub(super) async fn upload(tuner: &Tuner, client: &Client, args: &JobArgs) -> Result<Submission, Exit> {
    Ok(tuner.upload(client, &args::sources(&args.inputs), &args.job_options(), &args.fleet_options()).await?)
}

pub(super) async fn submit(tuner: &Tuner, args: Submit, output: Output) -> Result<(), Exit> {
    let client = args.connection.client()?;
    let submitted = client.submit(&upload(tuner, &client, &args.job).await?).await?;
    if submitted.resumed {
        view::say(format_args!("job {} is the same, and still running", submitted.job));
    }
    if !args.wait {
        output.print(&submitted, || submitted.job.to_string());
        return Ok(());
    }
    view::say(format_args!("following job {}; Ctrl-C leaves it running", submitted.job));
    follow(tuner, &client, submitted.job, output).await
}

async fn follow(tuner: &Tuner, client: &Client, job: JobId, output: Output) -> Result<(), Exit> {
    // Ctrl-C ends this process in the usual way, and leaves the job running.
    let status = tuner.follow(client, job, &CancellationToken::new()).await?;
    summary::print_job(output, &status);
    if status.job.state == JobState::Finished {
        summary::verdict(&status.studies)
    } else {
        Err(Exit::Reported)
    }
}

pub(super) async fn status(tuner: &Tuner, args: Status, output: Output) -> Result<(), Exit> {
    let client = args.connection.client()?;
    if args.all {
        let jobs = client.jobs().await?;
        let row = |job: &JobSummary| {
            [
                job.id.to_string(),
                job.state.to_string(),
                job.priority.to_string(),
                job.problems.to_string(),
                job.submitted.clone(),
            ]
        };
        output.print(&jobs, || {
            view::table(["job", "state", "priority", "problems", "submitted"], jobs.iter().map(row))
        });
        return Ok(());
    }
    let status = job::status(&client, args.job.map(JobId)).await?;
    if args.watch {
        return follow(tuner, &client, status.job.id, output).await;
    }
    summary::print_job(output, &status);
    Ok(())
}

pub(super) async fn cancel(args: Cancel, output: Output) -> Result<(), Exit> {
    let JobSummary { id, state, .. } = args.connection.client()?.cancel(JobId(args.job)).await?.job;
    output.print(&json!({"job": id, "state": state}), || format!("job {id} is {state}"));
    Ok(())
}
