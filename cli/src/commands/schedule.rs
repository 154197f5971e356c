//! `tunefleet schedule`.

use anyhow::anyhow;
use indicatif::HumanDuration;
use serde_json::json;
use tunefleet_client::Client;
use tunefleet_shared::counted;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{RunRequest, Schedule, ScheduleStatus, ScheduledProblem, StaleStudy};
use tunefleet_tuner::Tuner;

use crate::args::wisdom::{self, ScheduleAction};
use crate::exit::Exit;
use crate::view::{self, Output, or_dash};

pub(super) async fn run(tuner: &Tuner, args: wisdom::Schedule, output: Output) -> Result<(), Exit> {
    let client = args.connection.client()?;
    let done = |name: &str, state: &str| {
        output.print(&json!({"schedule": name, "state": state}), || format!("schedule {name} is {state}"))
    };
    match args.action {
        ScheduleAction::Add { name, cron, time_zone, max_age, job } => {
            let submission = super::jobs::upload(tuner, &client, &job).await?;
            let old = find(&client, &name).await?;
            client
                .add_schedule(&Schedule {
                    name: name.clone(),
                    submission,
                    cron,
                    time_zone,
                    max_age_ms: max_age,
                })
                .await?;
            if let Some(owner) = old.as_ref().and_then(|old| old.owner.as_ref()) {
                view::say(format_args!("the schedule that had this name was added by {owner}"));
            }
            done(&name, if old.is_some() { "replaced" } else { "added" });
        }
        ScheduleAction::Pause { name } => {
            client.pause_schedule(&name, true).await.map(|()| done(&name, "paused"))?
        }
        ScheduleAction::Resume { name } => {
            client.pause_schedule(&name, false).await.map(|()| done(&name, "active"))?
        }
        ScheduleAction::Remove { name } => {
            client.remove_schedule(&name).await.map(|()| done(&name, "removed"))?
        }
        ScheduleAction::List => {
            let all = client.schedules().await?;
            output.print(&all, || table(&all));
            all.iter().filter_map(ScheduleStatus::superseded_warning).for_each(view::warn);
        }
        ScheduleAction::Show { name } => show(&client, &name, output).await?,
        ScheduleAction::Run { name, dry_run, all, failed } => {
            run_now(&client, &name, RunRequest { dry_run, all, failed }, output).await?
        }
    }
    Ok(())
}

async fn find(client: &Client, name: &str) -> Result<Option<ScheduleStatus>, Exit> {
    Ok(client.schedules().await?.into_iter().find(|status| status.schedule.name == name))
}

async fn show(client: &Client, name: &str, output: Output) -> Result<(), Exit> {
    let missing = || Exit::BadInput(anyhow!("the channel `{}` has no schedule `{name}`", client.channel()));
    let status = find(client, name).await?.ok_or_else(missing)?;
    let look =
        async |failed| client.run_schedule(name, RunRequest { dry_run: true, all: false, failed }).await;
    let stale = look(false).await?.stale;
    let failed = look(true).await?.stale;
    let mut document = json!(status);
    document["stale"] = json!(stale);
    document["failed"] = json!(failed);
    output.print(&document, || {
        let row = |problem: &ScheduledProblem| {
            let note = if problem.superseded { "SUPERSEDED" } else { "" };
            [
                problem.key.clone(),
                problem.problem_size.to_string(),
                or_dash(problem.path.as_ref()),
                note.into(),
            ]
        };
        let submission = &status.schedule.submission;
        let sections = [
            table(std::slice::from_ref(&status)),
            format!(
                "channel {}, priority {}, strategy {}",
                client.channel(),
                submission.priority,
                submission.settings.search.strategy
            ),
            view::table(["key", "size", "submitted from", "note"], status.problems.iter().map(row)),
            studies_table(&[stale, failed].concat()),
        ];
        sections.join("\n\n").trim_end().to_owned()
    });
    status.superseded_warning().iter().for_each(view::warn);
    Ok(())
}

async fn run_now(client: &Client, name: &str, request: RunRequest, output: Output) -> Result<(), Exit> {
    let run = client.run_schedule(name, request).await?;
    output.print(&run, || studies_table(&run.stale));
    find(client, name).await?.and_then(|status| status.superseded_warning()).iter().for_each(view::warn);
    match run.job {
        Some(job) => view::say(format_args!("started job {job}")),
        None if !run.stale.is_empty() => {}
        None if request.failed => view::say("nothing has failed on the devices that are connected"),
        None => {
            view::say("nothing is stale on the devices that are connected");
            let failed = client
                .run_schedule(name, RunRequest { dry_run: true, all: false, failed: true })
                .await?
                .stale;
            if !failed.is_empty() {
                view::warn(format_args!(
                    "{} failed last time; --failed tunes what has failed again",
                    counted(failed.len(), "study")
                ));
            }
        }
    }
    Ok(())
}

fn length(time: Option<Millis>) -> String {
    or_dash(time.map(|time| HumanDuration(time.to_duration())))
}

fn studies_table(studies: &[StaleStudy]) -> String {
    let row = |study: &StaleStudy| {
        [
            study.key.clone(),
            study.problem_size.to_string(),
            study.device.to_string(),
            study.reason.to_string(),
            length(study.estimate_ms),
        ]
    };
    view::table(["key", "size", "device", "reason", "device time"], studies.iter().map(row))
}

fn table(all: &[ScheduleStatus]) -> String {
    let row = |ScheduleStatus { schedule, paused, next, owner, last_job_summary, .. }: &ScheduleStatus| {
        [
            schedule.name.clone(),
            if *paused { "paused" } else { "active" }.into(),
            schedule.submission.entries.len().to_string(),
            or_dash(schedule.cron.as_ref().map(|cron| format!("{cron} {}", schedule.time_zone))),
            or_dash(next.as_ref()),
            length(schedule.max_age_ms),
            or_dash(last_job_summary.as_ref().map(|job| format!("{} ({})", job.id, job.state_in_words()))),
            or_dash(owner.as_ref()),
        ]
    };
    view::table(
        ["name", "state", "problems", "cron", "next", "age limit", "last job", "owner"],
        all.iter().map(row),
    )
}
