//! `tunefleet wisdom`.

use serde_json::json;
use tunefleet_shared::counted;
use tunefleet_shared::wire::{Retention, Undo};
use tunefleet_tuner::Tuner;

use super::releases;
use crate::args::wisdom::{Wisdom, WisdomAction};
use crate::exit::Exit;
use crate::view::{self, Output, changes};

pub(super) async fn run(tuner: &Tuner, args: Wisdom, output: Output) -> Result<(), Exit> {
    let connection = args.connection.options();
    let client = || connection.client();
    match args.action {
        WisdomAction::Explain(args) => super::explain::run(tuner, args, &connection, output).await,
        WisdomAction::Choose(args) => super::choose::run(tuner, args, &connection, output).await,
        WisdomAction::Export { output: path, key: keys, from } => {
            let exported = tuner.export_wisdom(&from.as_str().into(), &keys, &path, &connection).await?;
            output.print(&json!({ "exported": exported }), || {
                format!("{} has {}", path.display(), counted(exported, "key"))
            });
            Ok(())
        }
        WisdomAction::Diff { old, new } => {
            let found =
                tuner.diff_wisdom(old.as_deref().map(Into::into), &new.as_str().into(), &connection).await?;
            if found.is_empty() {
                view::say("no record differs");
            }
            output.print(&changes::document(&found), || changes::table(&found));
            Ok(())
        }
        WisdomAction::Merge { inputs, output: folder, .. } => {
            let merged = tuner.merge_wisdom(&inputs, folder.as_deref(), &connection).await?;
            output.print(&json!({ "merged": merged }), || format!("merged {merged} files"));
            Ok(())
        }
        WisdomAction::History => releases::history(&client()?, output).await,
        WisdomAction::Channels => releases::channels(&client()?, output).await,
        WisdomAction::Promote(args) => releases::promote(&client()?, args, output).await,
        WisdomAction::Tag { name, remove: true, .. } => releases::remove_tag(&client()?, &name, output).await,
        WisdomAction::Tag { name, release, .. } => releases::tag(&client()?, name, release, output).await,
        WisdomAction::Rollback(args) => releases::rollback(tuner, &connection, args, output).await,
        WisdomAction::Remove { key, device, size } => {
            releases::undo(&client()?, &Undo::Remove { key, devices: device, sizes: size }, output).await
        }
        WisdomAction::Cleanup { keep, keep_days, dry_run } => {
            let rule = Retention { keep, keep_days, dry_run, channel: args.connection.channel };
            releases::clean_up(&client()?, &rule, output).await
        }
    }
}
