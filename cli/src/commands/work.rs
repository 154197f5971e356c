//! `tunefleet work`.

use tunefleet_worker::{CompilePool, Gpus, Worker};

use crate::args::Work;
use crate::exit::{Exit, OrBadInput};
use crate::state;

pub(super) async fn run(args: Work) -> Result<(), Exit> {
    let client = args.connection.client()?;
    let replays = args.replay.devices().or_bad_input()?;
    let open_gpus = || anyhow::Ok(Gpus::find()?.select(&args.device)?.open(&CompilePool::new()?, false));
    let gpus = if replays.is_empty() { open_gpus().or_bad_input()? } else { Vec::new() };
    let folder = args.state.clone().map_or_else(|| state::default_folder("work"), Ok).or_bad_input()?;
    let mut worker =
        Worker::new(client, folder.join("downloads"), args.cache_size.as_u64()).or_bad_input()?;
    let stop = super::stop_signal()?;
    let announce = async {
        worker.add(replays).await?;
        worker.add(gpus).await
    };
    stop.run_until_cancelled(announce).await.transpose()?;
    Ok(worker.run(None, stop).await?)
}
