//! `tunefleet slurm`.

use tunefleet_tuner::Tuner;
use tunefleet_tuner::slurm::{Cluster, SlurmOptions};

use crate::args::{self, Slurm};
use crate::exit::Exit;
use crate::view::{Output, summary};

pub(super) async fn run(tuner: &Tuner, args: Slurm, output: Output) -> Result<(), Exit> {
    let cluster = Cluster {
        partitions: args.cluster.partition,
        gres: args.cluster.gres,
        account: args.cluster.account,
        cpus: args.cluster.cpus,
        time_limit: args.cluster.time_limit,
        max_workers: args.cluster.max_workers,
        poll: args.cluster.poll,
        setup: args.cluster.setup,
        sbatch_options: args.cluster.sbatch_option,
        worker_options: args.cluster.worker_option,
        host: args.cluster.host,
    };
    let options = SlurmOptions {
        job: args.job.job_options(),
        fleet: args.job.fleet_options(),
        cluster,
        wisdom: args.output,
        results: args.results,
        state: args.state,
    };
    let plan = tuner.plan_slurm(&args::sources(&args.job.inputs), options)?;
    if args.dry_run {
        return super::pools::dry_run(&plan.pools, output);
    }
    let prepared = plan.prepare().await?;
    let tuned = prepared.run(&super::stop_signal()?).await?;
    summary::print(output, &tuned.studies);
    super::tune::ending(&tuned)
}
