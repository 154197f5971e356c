//! `tunefleet work`.

use std::sync::Arc;

use anyhow::ensure;
use tunefleet_shared::device::BackendKind;
use tunefleet_worker::{CompilePool, LocalDevice, Worker};

use crate::args::Work;
use crate::exit::{Exit, OrBadInput};
use crate::{machine, state};

async fn open_devices(args: &Work, pool: &Arc<CompilePool>) -> anyhow::Result<Vec<LocalDevice>> {
    let (machine, missing) = machine::all().await;
    let devices = machine.select(&args.device)?.allow_host_code(args.allow_host_code).open(pool, false);
    let hint = if args.allow_host_code { "" } else { "; the processor needs --allow-host-code" };
    ensure!(!devices.is_empty(), "there is no device to offer: {}{hint}", missing.join("; "));
    if devices.iter().any(|own| own.device().class.backend == BackendKind::Cuda) {
        pool.require_nvrtc()?;
    }
    Ok(devices)
}

pub(super) async fn run(args: Work) -> Result<(), Exit> {
    let client = args.connection.client()?;
    let pool = CompilePool::open();
    let replays = args.replay.devices().or_bad_input()?;
    let devices =
        if replays.is_empty() { open_devices(&args, &pool).await.or_bad_input()? } else { Vec::new() };
    let folder = args.state.clone().map_or_else(|| state::default_folder("work"), Ok).or_bad_input()?;
    args.compile_cache.open(&pool, &folder, Some(client.clone())).or_bad_input()?;
    let mut worker =
        Worker::new(client, folder.join("downloads"), args.cache_size.as_u64()).or_bad_input()?;
    let stop = super::stop_signal()?;
    let announce = async {
        worker.add(replays).await?;
        worker.add(devices).await
    };
    stop.run_until_cancelled(announce).await.transpose()?;
    let worked = worker.run(None, stop).await;
    let usage = pool.usage();
    tracing::info!(compiled = usage.compiled, cached = usage.cached, "stopped");
    Ok(worked?)
}
