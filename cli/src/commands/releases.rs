//! The actions of `tunefleet wisdom` that list or change a coordinator's releases.

use anyhow::{Context, anyhow};
use serde_json::json;
use tunefleet_client::Client;
use tunefleet_shared::counted;
use tunefleet_shared::wire::{
    ChannelStatus, JobId, Promotion, ReleaseName, ReleaseSummary, Released, Retention, Tag, Undo,
};
use tunefleet_tuner::Tuner;
use tunefleet_tuner::connection::Connection;
use tunefleet_tuner::wisdom::WisdomSource;

use crate::args::wisdom::{Promote, Rollback};
use crate::exit::Exit;
use crate::view::{self, Output, changes, or_dash};

/// A release's line names this many of its changed files.
const NAMED_FILES: usize = 4;

pub(super) async fn history(client: &Client, output: Output) -> Result<(), Exit> {
    let history = client.history().await?;
    let row = |release: &ReleaseSummary| {
        let mut changed: Vec<_> = release.changed.iter().take(NAMED_FILES).cloned().collect();
        changed.extend(
            (release.changed.len() > NAMED_FILES)
                .then(|| format!("and {} more", release.changed.len() - NAMED_FILES)),
        );
        let mut notes = Vec::from_iter(release.restores.map(|number| format!("restores {number}")));
        notes.extend(release.held.then(|| "HELD".into()));
        notes.extend(release.causes.iter().map(ToString::to_string));
        [
            release.release.to_string(),
            release.date.clone(),
            release.files.to_string(),
            changed.join(" "),
            release.tags.join(" "),
            notes.join(", "),
        ]
    };
    output.print(&history, || {
        view::table(["release", "date", "files", "changed", "tags", "note"], history.iter().map(row))
    });
    Ok(())
}

pub(super) async fn channels(client: &Client, output: Output) -> Result<(), Exit> {
    let all = client.channels().await?;
    let row = |channel: &ChannelStatus| {
        [channel.name.to_string(), or_dash(channel.latest), if channel.held { "HELD" } else { "" }.into()]
    };
    output.print(&all, || view::table(["channel", "latest release", "note"], all.iter().map(row)));
    Ok(())
}

pub(super) async fn promote(client: &Client, args: Promote, output: Output) -> Result<(), Exit> {
    let job = args.job.map(JobId);
    let from = match (args.from, job) {
        (None, Some(job)) => client.job(job).await?.job.channel,
        (from, _) => from.unwrap_or_default(),
    };
    let promotion = Promotion { from, release: args.release, job, keys: args.key, force: args.force };
    let client = client.in_channel(args.to);
    let released = client.promote(&promotion).await?;
    let tagged = match (args.tag, released.release) {
        (Some(name), Some(number)) => client
            .tag(&Tag { name, release: ReleaseName::Number(number) })
            .await
            .map(drop)
            .map_err(anyhow::Error::from),
        (Some(_), None) => Err(anyhow!("it is in no release yet")),
        (None, _) => Ok(()),
    };
    if tagged.is_err() {
        released.warnings.iter().for_each(view::warn);
    }
    tagged.context("the promotion is made, but not tagged").map_err(Exit::Failed)?;
    print_released(&released, output);
    Ok(())
}

pub(super) async fn undo(client: &Client, undo: &Undo, output: Output) -> Result<(), Exit> {
    print_released(&client.undo(undo).await?, output);
    Ok(())
}

fn print_released(released: &Released, output: Output) {
    let Released { channel, release, changed, warnings } = released;
    let changed = counted(*changed, "record");
    warnings.iter().for_each(view::warn);
    output.print(released, || match release {
        Some(release) => format!("{changed} changed; {channel} is at release {release}"),
        None => format!("{changed} changed; {channel} has no release with them yet"),
    });
}

pub(super) async fn tag(
    client: &Client,
    name: String,
    release: ReleaseName,
    output: Output,
) -> Result<(), Exit> {
    let number = client.tag(&Tag { name: name.clone(), release }).await?;
    let channel = client.channel();
    output.print(&json!({"tag": name, "channel": channel, "release": number}), || {
        format!("{name} names release {number} of {channel}")
    });
    Ok(())
}

pub(super) async fn remove_tag(client: &Client, name: &str, output: Output) -> Result<(), Exit> {
    client.remove_tag(name).await?;
    output.print(&json!({"removed": name}), || format!("the tag {name} is removed"));
    Ok(())
}

pub(super) async fn rollback(
    tuner: &Tuner,
    connection: &Connection,
    args: Rollback,
    output: Output,
) -> Result<(), Exit> {
    let client = connection.client()?;
    match args {
        Rollback { job: Some(job), .. } => undo(&client, &Undo::Job(JobId(job)), output).await,
        Rollback { key: Some(key), to, .. } => undo(&client, &Undo::Key { key, to }, output).await,
        Rollback { resume: false, release: false, to, .. } => {
            roll_back_channel(tuner, connection, to, output).await
        }
        Rollback { to: Some(to), .. } => Err(Exit::BadInput(anyhow!(
            "--resume and --release end a hold, and take no release; to go back, run `tunefleet wisdom rollback {to}`"
        ))),
        Rollback { to: None, .. } => {
            client.end_hold().await?;
            let manifest = client.manifest(&ReleaseName::Latest).await?;
            output.print(&manifest, || {
                format!("publishing goes on; the latest release is {}", manifest.release)
            });
            Ok(())
        }
    }
}

/// Shows what the rollback has taken back, since that does not return when the hold ends.
async fn roll_back_channel(
    tuner: &Tuner,
    connection: &Connection,
    to: Option<ReleaseName>,
    output: Output,
) -> Result<(), Exit> {
    let manifest = connection.client()?.rollback(to.as_ref()).await?;
    let new = manifest.release;
    let old = manifest.restores.unwrap_or_default();
    let option = connection.channel.as_option();
    output.print(&manifest, || {
        format!("release {new} restores {old}, and holds until `wisdom rollback --resume{option}`")
    });
    match tuner.diff_wisdom(None, &WisdomSource::Release(None, ReleaseName::Number(new)), connection).await {
        Ok(dropped) if dropped.is_empty() => {}
        Ok(dropped) => {
            view::say(format_args!("it drops or replaces these records:\n{}", changes::table(&dropped)))
        }
        Err(error) => view::warn(format_args!("cannot list what it has changed: {error}")),
    }
    Ok(())
}

pub(super) async fn clean_up(client: &Client, rule: &Retention, output: Output) -> Result<(), Exit> {
    let cleanup = client.clean_up(rule).await?;
    output.print(&cleanup, || {
        let verb = if rule.dry_run { "would remove" } else { "removed" };
        let objects: String = cleanup.objects.iter().map(|object| format!("{object}\n")).collect();
        let releases = cleanup.releases.len() + cleanup.other_channels.values().map(Vec::len).sum::<usize>();
        let size = bytesize::ByteSize(cleanup.bytes);
        format!("{objects}{verb} {releases} releases and {} objects, {size}", cleanup.objects.len())
    });
    Ok(())
}
