//! `tunefleet check`.

use std::time::Duration;

use indicatif::HumanDuration;
use tunefleet_shared::problem::Checking;
use tunefleet_tuner::Tuner;
use tunefleet_tuner::check::{CheckOptions, Checked, Compile, CompileCache, Estimate};

use crate::args::{self, Check};
use crate::exit::Exit;
use crate::view::{self, Output};

pub(super) async fn run(tuner: &Tuner, args: Check, output: Output) -> Result<(), Exit> {
    let compile = if args.no_compile {
        Compile::Nothing
    } else if args.compile_all {
        Compile::All
    } else {
        Compile::Default
    };
    let coordinator = args.share.then(|| args.connection.client()).transpose()?;
    let options = CheckOptions {
        reading: args.paths.read_options(Checking::default(), &args.pin),
        compile,
        architectures: args.architecture,
        cache: args.cache_in.map(|state| CompileCache { state, bytes: args.cache.bytes(), coordinator }),
    };
    let all = tuner.check(&args::sources(&args.inputs), &options).await?;
    let header = ["key", "size", "device", "configurations", "reference", "default", "exhaustive run"];
    output.print(&all, || view::table(header, all.iter().map(row)));
    if all.iter().any(|checked| checked.compiles == Some(false)) { Err(Exit::Reported) } else { Ok(()) }
}

fn row(checked: &Checked) -> [String; 7] {
    [
        checked.key.clone(),
        checked.problem_size.to_string(),
        checked.device.clone().unwrap_or_else(|| "typical GPU".into()),
        checked.count.to_string(),
        if checked.has_reference { "yes" } else { "none" }.into(),
        checked.compiles.map_or("not compiled", |ok| if ok { "compiles" } else { "DOES NOT COMPILE" }).into(),
        checked.estimate.map_or("-".into(), |Estimate { time_ms, has_launches }| {
            format!(
                "{} {}",
                if has_launches { "about" } else { "over" },
                HumanDuration(time_ms.to_duration().max(Duration::from_secs(1)))
            )
        }),
    ]
}
