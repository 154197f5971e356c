//! `tunefleet pools`, and the dry run of `serve` and `slurm`.

use std::collections::BTreeMap;

use tunefleet_coordinator::Pool;
use tunefleet_shared::wire::PoolStatus;

use crate::args::Pools;
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(args: Pools, output: Output) -> Result<(), Exit> {
    let pools = args.connection.client()?.pools().await?;
    let row = |pool: &PoolStatus| {
        let classes: Vec<_> = pool.devices.iter().map(|device| device.class.to_string()).collect();
        [
            pool.name.clone(),
            pool.engine.clone(),
            if classes.is_empty() { "not seen yet".into() } else { classes.join(", ") },
            format!("{} of {}", pool.workers(), pool.max_workers),
            pool.queued().to_string(),
            pool.error.clone().unwrap_or_default(),
        ]
    };
    if pools.is_empty() {
        view::say("the coordinator has no pools");
    }
    output.print(&pools, || {
        view::table(["pool", "engine", "devices", "workers", "queued", "error"], pools.iter().map(row))
    });
    Ok(())
}

pub(super) fn dry_run(pools: &BTreeMap<String, Pool>, output: Output) -> Result<(), Exit> {
    let texts = pools.iter().map(|(name, pool)| Ok((name, pool.dry_run(name)?)));
    let texts = texts.collect::<anyhow::Result<BTreeMap<_, _>>>().map_err(Exit::BadInput)?;
    if texts.is_empty() {
        view::say("the settings name no pools");
    }
    output.print(&texts, || {
        texts.iter().map(|(name, text)| format!("# {name}\n{text}")).collect::<Vec<_>>().join("\n---\n")
    });
    Ok(())
}
