//! Types that are tuned, and errors against the reference.

use super::{edit, problem, tune_verified};
use crate::support::*;

/// Fewer bytes take less time. `skips` leaves the last element out.
const THIRDS: &str = "float k(real* y, const real* x, real divisor) {
    for (int i = 0; i < 256 - skips; i++) y[i] = x[i] / divisor;
    return sizeof(real);
}";

const SETTINGS: &str = "parameters = { real = ['double', 'float', '_Float16'], skips = [0] }
[arguments]
y = { type = '{real}', length = 'n', expect = 'x[i] / 3' }
x = { type = '{real}', length = 'n', random = [1, 2] }
divisor = { type = '{real}', value = 3 }
[kernel]
returns_time = true";

#[test]
fn each_precision_has_its_error_and_the_limit_decides_the_winner() {
    let scratch = problem(&SETTINGS.replace(", '_Float16'", ""), "k.c", THIRDS);
    let study = tune_verified(&scratch, "p.toml --results r.csv --state state");
    let front = study["error_front"].as_array().unwrap();
    let errors = Vec::from_iter(front.iter().map(|point| point["output_error"].as_f64().unwrap()));
    assert_eq!(Vec::from_iter(front.iter().map(|point| &point["config"]["real"])), ["float", "double"]);
    assert!((1e-8..1e-7).contains(&errors[0]) && errors[1] == 0.0, "{errors:?}");
    assert_eq!(study["winner"]["output_error"], errors[0]);
    assert!(
        read_csv(scratch.path("r.csv"))
            .iter()
            .all(|row| errors.contains(&row["output_error"].parse().unwrap()))
    );
    scratch.run("report --state state -o r.html").exits(0);
    assert!(scratch.read("r.html").contains("Time and error"));

    edit(&scratch, "[arguments]", "accuracy = { measure = 'max_absolute', limit = 1e-10 }\n[arguments]");
    let ran = scratch.run("tune p.toml --json --results r.csv").exits(0);
    assert_eq!(ran.json()[0]["winner"]["config"]["real"], "double");
    assert!(scratch.read("r.csv").contains("y: its error (max_absolute) is"));
}

#[test]
fn a_generous_limit_does_not_pass_a_kernel_that_leaves_an_element_out() {
    let settings =
        SETTINGS.replace(", '_Float16'], skips = [0] }", "], skips = [0, 1] }\naccuracy.limit = 0.5");
    let study = problem(&settings, "k.c", THIRDS).run("tune p.toml --json").exits(0).json()[0].clone();
    assert_eq!(study["statuses"], serde_json::json!({"ok": 2, "wrong_output": 2}));
}

#[test]
#[ignore = "needs a C compiler that has _Float16"]
fn the_reference_may_run_in_a_precision_that_is_not_tuned() {
    let settings = SETTINGS.replace("'double', ", "").replace("expect = 'x[i] / 3'", "output = true");
    let scratch = problem(&format!("reference.config.real = 'double'\n{settings}"), "k.c", THIRDS);
    let study = tune_verified(&scratch, "p.toml");
    let errors = [0, 1].map(|at| study["error_front"][at]["output_error"].as_f64().unwrap());
    assert!((1e-4..1e-3).contains(&errors[0]) && (1e-8..1e-7).contains(&errors[1]), "{errors:?}");
}
