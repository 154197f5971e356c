//! `tunefleet pull`.

use tunefleet_tuner::Tuner;
use tunefleet_tuner::wisdom::{PullOptions, Pulled};

use crate::args::wisdom::Pull;
use crate::exit::Exit;
use crate::view::Output;

pub(super) async fn run(tuner: &Tuner, args: Pull, output: Output) -> Result<(), Exit> {
    let options = PullOptions {
        connection: args.connection.options(),
        store: args.store,
        release: args.release,
        folder: args.output,
        keys: args.key,
        devices: args.device,
        prune: args.prune,
    };
    let pulled = tuner.pull(&options).await?;
    let Pulled { release, updated, current, removed, .. } = &pulled;
    output.print(&pulled, || {
        let removed =
            if removed.is_empty() { String::new() } else { format!(", removed {}", removed.join(" ")) };
        format!("release {release}: {} files updated, {} current{removed}", updated.len(), current.len())
    });
    Ok(())
}
