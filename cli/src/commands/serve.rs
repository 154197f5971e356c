//! `tunefleet serve`.

use anyhow::anyhow;
use tunefleet_coordinator::Tls;
use tunefleet_tuner::serve::ServeOptions;

use crate::args::Serve;
use crate::exit::Exit;
use crate::view::Output;

pub(super) async fn run(args: Serve, output: Output) -> Result<(), Exit> {
    let tls = match (args.tls_cert, args.tls_key) {
        (Some(certificate), Some(key)) => Some(Tls { certificate, key }),
        (None, None) => None,
        _ => return Err(Exit::BadInput(anyhow!("--tls-cert and --tls-key go together"))),
    };
    let options = ServeOptions {
        listen: args.listen,
        database: args.database,
        store: args.store,
        state: args.state,
        tls,
        lease: args.lease.to_duration(),
        shared_cache_bytes: args.shared_cache_size.as_u64(),
        allow_replay: args.allow_replay,
        public_wisdom: args.public_wisdom,
        webhook: args.webhook,
        advertise: args.advertise,
        pools: args.pools,
    };
    if args.dry_run {
        return super::pools::dry_run(&options.complete_pools()?, output);
    }
    let server = options.open().await?;
    Ok(server.serve(super::stop_signal()?).await?)
}
