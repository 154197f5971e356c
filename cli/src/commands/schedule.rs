//! `tunefleet schedule`.

use indicatif::HumanDuration;
use serde_json::json;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{RunRequest, Schedule, ScheduleStatus, StaleStudy};
use tunefleet_tuner::Tuner;

use crate::args::wisdom::{self, ScheduleAction};
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(tuner: &Tuner, args: wisdom::Schedule, output: Output) -> Result<(), Exit> {
    let client = args.connection.client()?;
    let done = |name: &str, state: &str| {
        output.print(&json!({"schedule": name, "state": state}), || format!("schedule {name} is {state}"))
    };
    match args.action {
        ScheduleAction::Add { name, cron, time_zone, max_age, job } => {
            let submission = super::jobs::upload(tuner, &client, &job).await?;
            client
                .add_schedule(&Schedule {
                    name: name.clone(),
                    submission,
                    cron,
                    time_zone,
                    max_age_ms: max_age,
                })
                .await?;
            done(&name, "added");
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
            let header = ["name", "state", "problems", "cron", "next", "age limit", "last job"];
            output.print(&all, || view::table(header, all.iter().map(row)));
        }
        ScheduleAction::Run { name, dry_run, all } => {
            let run = client.run_schedule(&name, RunRequest { dry_run, all }).await?;
            let row = |s: &StaleStudy| {
                [
                    s.key.clone(),
                    s.problem_size.to_string(),
                    s.device.to_string(),
                    s.reason.to_string(),
                    length(s.estimate_ms),
                ]
            };
            output.print(&run, || {
                view::table(["key", "size", "device", "reason", "device time"], run.stale.iter().map(row))
            });
            match run.job {
                Some(job) => view::say(format_args!("started job {job}")),
                None if run.stale.is_empty() => {
                    view::say("nothing is stale on the devices that are connected")
                }
                None => {}
            }
        }
    }
    Ok(())
}

fn length(time: Option<Millis>) -> String {
    time.map_or("-".into(), |time| HumanDuration(time.to_duration()).to_string())
}

fn row(ScheduleStatus { schedule, paused, next, last_job }: &ScheduleStatus) -> [String; 7] {
    [
        schedule.name.clone(),
        if *paused { "paused" } else { "active" }.into(),
        schedule.submission.entries.len().to_string(),
        schedule.cron.as_ref().map_or("-".into(), |cron| format!("{cron} {}", schedule.time_zone)),
        next.clone().unwrap_or("-".into()),
        length(schedule.max_age_ms),
        last_job.map_or("-".into(), |job| job.to_string()),
    ]
}
