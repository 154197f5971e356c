//! No wrong winner is published, and no application is made slower.

mod baselines;
mod evidence;
mod fidelity;
mod random_faults;
mod sanitizers;

use serde_json::Value as Json;

use crate::support::*;

/// A problem in C that tunes `A` over these values. Its kernel must set `out[0]` to 1, and returns its own time.
pub(crate) fn timed_problem(values: &str) -> String {
    format!(
        "size = {{ n = 1 }}\nparameters.A = {values}\n\
         [arguments]\nout = {{ type = 'int', length = 'n', expect = '1' }}\n\
         [kernel]\nname = 'k'\nsource = 'k.c'\nreturns_time = true\n"
    )
}

/// Tunes `p.toml`, and gives its study.
fn tune(scratch: &Scratch, options: &str) -> Json {
    scratch.run(&format!("tune p.toml --json {options}")).exits(0).json()[0].clone()
}
