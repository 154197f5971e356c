//! Shows where the wall time of a run went.

use std::time::Duration;

use tunefleet_tuner::tune::Timings;

pub(crate) fn say(Timings { phases, compiler }: &Timings) {
    let row = |what: String, time: Duration| [what, format!("{:.3}", time.as_secs_f64())];
    let mut rows = Vec::new();
    for phase in phases {
        rows.push(row(phase.name.into(), phase.time));
        rows.extend(phase.activities.iter().map(|(activity, time)| row(format!("  {activity}"), *time)));
    }
    rows.push(row("in all".into(), phases.iter().map(|phase| phase.time).sum()));
    super::say(super::table(["where the time went", "seconds"], rows.into_iter()));
    super::say(format_args!(
        "{} binaries took {:.1} s of all cores' time to compile, and {} were cached",
        compiler.compiled,
        compiler.compile_ms.0 / 1e3,
        compiler.cached
    ));
}
