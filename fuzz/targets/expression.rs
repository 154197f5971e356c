//! Expressions, as a constant, a restriction and a template.
#![no_main]

use serde_json::json;
use tunefleet_fuzz::{exercise, folder};
use tunefleet_shared::problem_file;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let places = [(text, "1", ""), ("1", text, ""), ("1", "1", text)];
    for (constant, restriction, flag) in places {
        let settings = json!({
            "size": {"n": 64},
            "constants": {"c": constant},
            "parameters": {"a": [1, 2, 8], "b": ["x", "yz"], "f": [0.5, true]},
            "restrictions": [restriction],
            "kernel": {"name": "k", "source": "k.c", "flags": [flag]},
        });
        if let Ok(declared) = problem_file::read_settings(&settings, folder(), &Default::default()) {
            declared.inputs.iter().for_each(|input| exercise(&input.problem));
        }
    }
});
