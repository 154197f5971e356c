//! `tunefleet submit`, `status`, `retry` and `cancel`.

use serde_json::json;
use tunefleet_client::Client;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{JobId, JobState, JobSummary, Submission, Submitted, Withheld};
use tunefleet_tuner::{CancellationToken, Tuner, job};

use crate::args::{self, Cancel, JobArgs, Retry, Status, Submit, WaitArgs};
use crate::exit::Exit;
use crate::view::{self, Output, or_dash, summary};

pub(super) async fn upload(tuner: &Tuner, client: &Client, args: &JobArgs) -> Result<Submission, Exit> {
    Ok(tuner.upload(client, &args::sources(&args.inputs), &args.job_options(), &args.fleet_options()).await?)
}

pub(super) async fn submit(tuner: &Tuner, args: Submit, output: Output) -> Result<(), Exit> {
    let client = args.connection.client()?;
    let mut submission = upload(tuner, &client, &args.job).await?;
    submission.name = args.name;
    submission.publishing.no_publish = args.no_publish;
    submission.publishing.fail_if_slower = args.fail_if_slower;
    started(tuner, &client, &client.submit(&submission).await?, &args.waiting, output).await
}

pub(super) async fn retry(tuner: &Tuner, args: Retry, output: Output) -> Result<(), Exit> {
    let client = args.connection.client()?;
    started(tuner, &client, &client.retry(JobId(args.job)).await?, &args.waiting, output).await
}

/// Reports a new job, and follows it if that is asked for.
async fn started(
    tuner: &Tuner,
    client: &Client,
    submitted: &Submitted,
    waiting: &WaitArgs,
    output: Output,
) -> Result<(), Exit> {
    submitted.warnings.iter().for_each(view::warn);
    if submitted.resumed {
        view::say(format_args!("job {} is the same, and still running", submitted.job));
    }
    if !waiting.wait && waiting.deadline.is_none() {
        output.print(submitted, || submitted.job.to_string());
        return Ok(());
    }
    view::say(format_args!("following job {}; Ctrl-C leaves it running", submitted.job));
    follow(tuner, client, submitted.job, waiting.deadline, output).await
}

async fn follow(
    tuner: &Tuner,
    client: &Client,
    job: JobId,
    deadline: Option<Millis>,
    output: Output,
) -> Result<(), Exit> {
    // Ctrl-C ends this process in the usual way, and leaves the job running.
    let status = match deadline {
        Some(limit) => tuner.follow_within(client, job, limit.to_duration()).await?,
        None => tuner.follow(client, job, &CancellationToken::new()).await?,
    };
    summary::print_job(output, &status);
    if status.job.state == JobState::Finished && status.job.withheld != Some(Withheld::Slower) {
        summary::verdict(&status.studies)
    } else {
        Err(Exit::Reported)
    }
}

pub(super) async fn status(tuner: &Tuner, args: Status, output: Output) -> Result<(), Exit> {
    let client = args.connection.client()?;
    if args.all {
        let jobs = client.jobs_of(args.channel.as_ref()).await?;
        let row = |job: &JobSummary| {
            [
                job.id.to_string(),
                job.state_in_words(),
                job.priority.to_string(),
                job.problems.to_string(),
                job.submitted.clone(),
                job.channel.to_string(),
                or_dash(job.release),
                or_dash(job.owner.as_ref()),
                job.name.clone(),
            ]
        };
        let header =
            ["job", "state", "priority", "problems", "submitted", "channel", "release", "owner", "name"];
        output.print(&jobs, || view::table(header, jobs.iter().map(row)));
        return Ok(());
    }
    let status = job::status(&client, args.job.map(JobId), args.channel.as_ref()).await?;
    if args.watch {
        return follow(tuner, &client, status.job.id, None, output).await;
    }
    summary::print_job(output, &status);
    Ok(())
}

pub(super) async fn cancel(args: Cancel, output: Output) -> Result<(), Exit> {
    let JobSummary { id, state, .. } = args.connection.client()?.cancel(JobId(args.job)).await?.job;
    output.print(&json!({"job": id, "state": state}), || format!("job {id} is {state}"));
    Ok(())
}
