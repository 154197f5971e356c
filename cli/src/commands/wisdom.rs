//! `tunefleet wisdom`.

use std::path::Path;

use anyhow::anyhow;
use serde_json::{Value as Json, json};
use tunefleet_shared::FileError;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Import, ReleaseSummary, Retention};
use tunefleet_shared::wisdom::{self, Change, Folder, Side, WisdomFile};

use crate::args::wisdom::{Wisdom, WisdomAction};
use crate::connection::ConnectionArgs;
use crate::exit::{Exit, OrBadInput};
use crate::view::{self, Output};

pub(super) async fn run(Wisdom { action, connection }: Wisdom, output: Output) -> Result<(), Exit> {
    match action {
        WisdomAction::Explain(args) => super::explain::run(args, &connection, output).await?,
        WisdomAction::Diff { old, new } => diff(old, &new, &connection, output).await?,
        WisdomAction::Merge { inputs, output: folder, .. } => {
            let files: Vec<_> =
                inputs.iter().map(|path| read_path(path)).collect::<Result<_, _>>().or_bad_input()?;
            merge(files.into_iter().flatten().collect(), folder.map(Folder), &connection, output).await?;
        }
        WisdomAction::History => {
            let history = connection.client()?.history().await?;
            let row = |release: &ReleaseSummary| {
                let restores = release.restores.map(|number| format!("restores {number}"));
                let note: Vec<_> = restores.into_iter().chain(release.held.then(|| "HELD".into())).collect();
                [
                    release.release.to_string(),
                    release.date.clone(),
                    release.files.to_string(),
                    release.changed.join(" "),
                    note.join(", "),
                ]
            };
            output.print(&history, || {
                view::table(["release", "date", "files", "changed", "note"], history.iter().map(row))
            });
        }
        WisdomAction::Rollback { release: true, .. } => {
            let client = connection.client()?;
            client.end_hold().await?;
            let manifest = client.manifest(None).await?;
            output.print(&manifest, || {
                format!("publishing goes on; the latest release is {}", manifest.release)
            });
        }
        WisdomAction::Rollback { to, .. } => {
            let manifest = connection.client()?.rollback(to).await?;
            let (new, old) = (manifest.release, manifest.restores.unwrap_or_default());
            output.print(&manifest, || {
                format!("release {new} restores {old}, and holds until `wisdom rollback --release`")
            });
        }
        WisdomAction::Cleanup { keep, keep_days, dry_run } => {
            let cleanup = connection.client()?.clean_up(&Retention { keep, keep_days, dry_run }).await?;
            output.print(&cleanup, || {
                let (verb, size) =
                    (if dry_run { "would remove" } else { "removed" }, bytesize::ByteSize(cleanup.bytes));
                let objects: String = cleanup.objects.iter().map(|object| format!("{object}\n")).collect();
                format!(
                    "{objects}{verb} {} releases and {} objects, {size}",
                    cleanup.releases.len(),
                    cleanup.objects.len()
                )
            });
        }
    }
    Ok(())
}

fn read_path(path: &Path) -> Result<Vec<WisdomFile>, FileError> {
    let files = if path.is_dir() { Folder(path.into()).read_all()? } else { vec![wisdom::read_file(path)?] };
    files.iter().filter_map(WisdomFile::damage).for_each(view::warn);
    Ok(files)
}

/// A number or `latest` is a release. Write `./3` for a folder of that name.
pub(super) fn is_release(source: &str) -> bool {
    source == "latest" || source.parse::<i64>().is_ok()
}

pub(super) async fn read(source: &str, connection: &ConnectionArgs) -> Result<Vec<WisdomFile>, Exit> {
    if !is_release(source) {
        return read_path(source.as_ref()).or_bad_input();
    }
    let (client, mut files) = (connection.client()?, Vec::new());
    let manifest = client.manifest(source.parse().ok()).await?;
    for (name, digest) in manifest.files {
        files.push(WisdomFile::open(&client.wisdom_file(manifest.release, &name, digest).await?)?);
    }
    Ok(files)
}

async fn diff(
    old: Option<String>,
    new: &str,
    connection: &ConnectionArgs,
    output: Output,
) -> Result<(), Exit> {
    let old = match old {
        Some(old) => Some(old),
        None => connection.client()?.history().await?.get(1).map(|before| before.release.to_string()),
    };
    let old = match old {
        Some(source) => read(&source, connection).await?,
        None => Vec::new(),
    };
    let changes = wisdom::diff(&old, &read(new, connection).await?);
    let document = |change: &Change| {
        let mut document = json!(change);
        document["change"] = json!(change.kind());
        document
    };
    let side = |side: &Option<Side>| {
        side.as_ref().map_or("-".into(), |Side { config, time_ms }| {
            let pairs: Vec<_> = config.iter().map(|(name, value)| format!("{name}={value}")).collect();
            format!("{} ({})", pairs.join(","), Millis(*time_ms))
        })
    };
    let row = |c: &Change| {
        [
            c.kind().into(),
            c.key.clone(),
            c.problem_size.to_string(),
            c.device.clone(),
            side(&c.old),
            side(&c.new),
        ]
    };
    if changes.is_empty() {
        view::say("no record differs");
    }
    output.print(&changes.iter().map(document).collect::<Json>(), || {
        view::table(["change", "key", "size", "device", "old", "new"], changes.iter().map(row))
    });
    Ok(())
}

async fn merge(
    files: Vec<WisdomFile>,
    folder: Option<Folder>,
    connection: &ConnectionArgs,
    output: Output,
) -> Result<(), Exit> {
    if files.is_empty() {
        return Err(Exit::BadInput(anyhow!("there is no .wisdom file among the inputs")));
    }
    match folder {
        Some(folder) => files.iter().try_for_each(|file| folder.absorb(file)).or_bad_input()?,
        None => {
            connection
                .client()?
                .import(&Import { files: files.iter().map(ToString::to_string).collect() })
                .await?
        }
    }
    output.print(&json!({ "merged": files.len() }), || format!("merged {} files", files.len()));
    Ok(())
}
