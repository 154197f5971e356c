//! `tunefleet work`.

use tunefleet_shared::trial::Millis;
use tunefleet_tuner::work::WorkOptions;
use tunefleet_tuner::{PassedVariables, Tuner};

use crate::args::Work;
use crate::exit::Exit;

pub(super) async fn run(tuner: &Tuner, args: Work) -> Result<(), Exit> {
    let options = WorkOptions {
        connection: args.connection.options(),
        devices: args.device,
        allow_host_code: args.allow_host_code,
        passed_variables: PassedVariables(args.pass_env),
        max_compilers: args.compilers,
        replay: args.replay.options(),
        state: args.state,
        uses_scratch: args.scratch,
        download_cache_bytes: args.cache_size.as_u64(),
        compile_cache_bytes: args.compile_cache.bytes(),
        idle_exit: args.idle_exit.map(Millis::to_duration),
        time_limit: args.time_limit.map(Millis::to_duration),
    };
    let worker = tuner.prepare_worker(&options).await?;
    Ok(worker.run(&super::stop_signal()?).await?)
}
