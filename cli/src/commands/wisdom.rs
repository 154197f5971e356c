//! `tunefleet wisdom`.

use serde_json::{Value as Json, json};
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{ReleaseSummary, Retention};
use tunefleet_shared::wisdom::{Change, Side};
use tunefleet_tuner::Tuner;

use crate::args::wisdom::{Wisdom, WisdomAction};
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(tuner: &Tuner, args: Wisdom, output: Output) -> Result<(), Exit> {
    let connection = args.connection.options();
    match args.action {
        WisdomAction::Explain(args) => super::explain::run(tuner, args, &connection, output).await?,
        WisdomAction::Diff { old, new } => {
            let changes =
                tuner.diff_wisdom(old.as_deref().map(Into::into), &new.as_str().into(), &connection).await?;
            print_changes(&changes, output);
        }
        WisdomAction::Merge { inputs, output: folder, .. } => {
            let merged = tuner.merge_wisdom(&inputs, folder.as_deref(), &connection).await?;
            output.print(&json!({ "merged": merged }), || format!("merged {merged} files"));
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

fn print_changes(changes: &[Change], output: Output) {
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
}
