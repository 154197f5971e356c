//! `tunefleet log`.

use tunefleet_shared::wire::LogEntry;

use crate::args::Log;
use crate::exit::Exit;
use crate::view::{self, Output, or_dash};

pub(super) async fn run(args: Log, output: Output) -> Result<(), Exit> {
    let entries =
        args.connection.client()?.log(args.channel.as_ref(), args.up_to.unwrap_or(i64::MAX)).await?;
    let row = |entry: &LogEntry| {
        [
            entry.id.to_string(),
            entry.date.clone(),
            or_dash(entry.channel.as_ref()),
            entry.owner.clone(),
            entry.action.clone(),
            or_dash(entry.release),
        ]
    };
    output.print(&entries, || {
        view::table(["entry", "date", "channel", "who", "what", "release"], entries.iter().map(row))
    });
    Ok(())
}
