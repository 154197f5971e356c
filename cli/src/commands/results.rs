//! `tunefleet results` and `report`.

use std::path::PathBuf;

use serde_json::json;
use tunefleet_shared::wire::JobId;
use tunefleet_tuner::results::JobStore;

use crate::args::{ConnectionArgs, Report, Results};
use crate::exit::Exit;
use crate::view::{self, Output, summary};

fn store(state: Option<PathBuf>, connection: &ConnectionArgs) -> JobStore {
    state.map_or_else(|| JobStore::Server(connection.options()), JobStore::Folder)
}

pub(super) async fn results(args: Results, output: Output) -> Result<(), Exit> {
    let status =
        store(args.state, &args.connection).results(args.job.map(JobId), args.output.as_ref()).await?;
    summary::print_results(output, &status);
    Ok(())
}

pub(super) async fn report(args: Report, output: Output) -> Result<(), Exit> {
    let job = store(args.state, &args.connection).write_report(args.job.map(JobId), &args.output).await?;
    let file = args.output.display().to_string();
    view::say(format_args!("wrote {file}"));
    output.print(&json!({"job": job, "file": file}), String::new);
    Ok(())
}
