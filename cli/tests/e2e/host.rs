//! Problem files on the processor, which needs only the C compiler that built these tests.

use serde_json::json;

use crate::support::*;

/// Tunes `A` over these values. The kernel must make `out` twice `in`.
pub(crate) fn problem(values: &str, more: &str) -> String {
    format!(
        "size = {{ n = 64 }}\nparameters.A = {values}\n[kernel]\nname = 'k'\nsource = 'k.c'\n[arguments]\n\
         in = {{ type = 'int', length = 'n', fill = 'i + 1' }}\nout = {{ type = 'int', length = [8, 8], expect = '2 * i + 2' }}\n{more}"
    )
}

pub(crate) const DOUBLING: &str =
    "void k(int* in, int* out) { for (int i = 0; i < 64; i++) out[i] = 2 * in[i] + (A == 1 && i == 63); }";

pub(crate) fn outcomes(scratch: &Scratch, options: &str) -> Vec<String> {
    scratch.run(&format!("tune p.toml -s exhaustive --results r.csv {options}")).exits(0);
    read_csv(scratch.path("r.csv")).iter().map(|row| format!("{} {}", row["status"], row["reason"])).collect()
}

#[test]
fn each_fault_costs_only_itself() {
    let scratch = Scratch::new();
    scratch.write("p.toml", problem("'range(13)'", ""));
    scratch.write(
        "k.c",
        "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n#if A == 1\n#error broken\n#endif\nvoid absent(void);
        void k(int* in, int* out) {
            if (A == 2) *(volatile int*)0 = 1;
            if (A == 3) for (volatile int forever = 1; forever;) {}
            if (A == 4) exit(0);
            if (A == 5) abort();
            for (int i = 0; i < 64 && A != 6; i++) out[i] = 2 * in[i];
            if (A == 7) in[3] = 0;
            if (A == 8) out[64] = 0;
            if (A == 9) out[1 << 20] = 0;
            if (A == 10) absent();
            if (A == 11) { puts(\"noise\"); fflush(stdout); }
        }",
    );
    let expected = [
        "ok",
        "compile_error k.c:5",
        "crashed the executor process died (signal: 11",
        "timeout",
        "crashed the executor process died (exit status: 0",
        "crashed the executor process died (signal: 6",
        "wrong_output out, index 0: expected 2, found 0",
        "wrong_output in, index 3",
        "wrong_output out was written past its end",
        "crashed",
        "undefined reference",
        "ok",
        "ok",
    ];
    assert_outcomes(&outcomes(&scratch, "--timeout 2"), &expected);
    let winner = &scratch.records("p.wisdom")[0];
    assert!(
        [0, 11, 12].contains(&winner["config"][0].as_i64().unwrap()) && winner["verified"] == true,
        "{winner}"
    );
}

#[test]
fn a_reference_may_be_a_configuration_a_function_a_saved_file_or_a_checker() {
    let scratch = Scratch::new();
    scratch.write("k.c", DOUBLING);
    scratch.write(
        "r.c",
        "void twice(const int* in, int* out) { for (int i = 0; i < 64; i++) out[i] = in[i] + in[i]; }
        int judge(const int* out, const int* expected) { return out[63] == expected[63] ? 0 : 7; }",
    );
    scratch.write("p.toml", problem("[0, 1]", ""));
    scratch.run("run p.toml --save saved").exits(0);
    assert!(
        String::from_utf8_lossy(&std::fs::read(scratch.path("saved/out.npy")).unwrap()).contains("(8, 8")
    );
    let checker = "[reference]\nconfig.A = 5\n[checker]\nname = 'judge'\nsource = 'r.c'\narguments = ['out', 'expected(out)']";
    for (setting, more, second) in [
        ("output = true", "[reference]\nconfig.A = 5", "index 63: expected 128, found 129"),
        ("output = true", "[reference]\nname = 'twice'\nsource = 'r.c'", "index 63"),
        ("expect_file = 'saved/out.npy'", "", "index 63"),
        ("output = true", checker, "the checker returned 7"),
        ("expect = '2 * i + 2', range = [0, 63]", "", "ok"),
        ("expect = '2 * i + 2', compare = 'sum', atol = 0.5", "", "add up to 1.0"),
    ] {
        scratch.write("p.toml", problem("[0, 1]", more).replace("expect = '2 * i + 2'", setting));
        assert_outcomes(&outcomes(&scratch, "-i 1"), &["ok", second]);
        assert_eq!(scratch.records("p.wisdom")[0]["verified"], true, "{setting} {more}");
    }
    scratch.write(
        "p.toml",
        problem("[0]", "[reference]\nname = 'gone'\nsource = 'r.c'")
            .replace("expect = '2 * i + 2'", "output = true"),
    );
    scratch.run("tune p.toml").exits(1).says("the reference fails");
}

#[test]
fn verify_fails_if_one_configuration_is_wrong() {
    let scratch = Scratch::new();
    scratch.write("k.c", DOUBLING);
    scratch.write("p.toml", problem("[0, 1, 2]", ""));
    let report = scratch.run("verify p.toml --json").exits(1).says("A=1: wrong_output").json();
    assert_eq!((&report[0]["trials"], &report[0]["failures"][0]["config"]), (&json!(3), &json!({"A": 1})));
    scratch.run("verify p.toml --pin A=2").exits(0);
    scratch.run("verify p.toml --atol 1000").exits(1).says("not verified: out");
    scratch.run("verify p.toml --no-verify").exits(2).says("no reference");
    assert!(!scratch.path("p.wisdom").exists());
}

#[test]
fn a_pin_narrows_the_search_and_the_record_still_competes() {
    let scratch = Scratch::new();
    scratch.write(
        "k.c",
        "float k(int* in, int* out) { for (int i = 0; i < 64; i++) out[i] = 2 * in[i]; return A + B; }",
    );
    let text = problem("[1, 2, 3]", "[metrics]\n'=rate' = 'n / time'").replace(
        "[kernel]",
        "parameters.flag = ['-DB=4', '-DB=2 -O1']\n[kernel]\nflags = '{flag}'\nreturns_time = true",
    );
    scratch.write("p.toml", text);
    let study = &scratch.run("tune p.toml --pin A=2 --json --results r.csv").exits(0).json()[0];
    assert_eq!(
        (&study["trials"], &study["winner"]["time_ms"], &study["winner"]["metrics"]),
        (&json!(2), &json!(4.0), &json!({"=rate": 16.0}))
    );
    assert_eq!(read_csv(scratch.path("r.csv"))[1]["'=rate"], "16");
    assert_eq!(
        scratch.run("tune --replay r.csv -o simulated --json").exits(0).json()[0]["winner"]["config"],
        study["winner"]["config"]
    );
    scratch.run("tune p.toml --pin A=3").exits(0);
    assert_eq!(scratch.records("p.wisdom")[0]["config"], json!([2, "-DB=2 -O1"]));
    scratch.run("tune p.toml --pin a=3").exits(2).says("did you mean `A`?");
}

#[test]
fn a_generator_gets_values_as_they_are() {
    let scratch = Scratch::new();
    scratch.write(
        "make.sh",
        format!(
            "#!/bin/sh\nprintf '/* %s */\\n' \"$1\"\ntest \"$1\" != bad || exit 3\necho '{}'",
            DOUBLING.replace("A == 1", "0")
        ),
    );
    let kernel = "language = 'c'\nfiles = 'make.sh'\ngenerator = ['./make.sh', '{A}']";
    scratch.write("p.toml", problem("['$(touch x) ; \"', 'bad']", "").replace("source = 'k.c'", kernel));
    assert_outcomes(&outcomes(&scratch, ""), &["ok", "compile_error `make.sh` failed (exit status: 3)"]);
    assert!(scratch.run("run p.toml --show-source").exits(0).stdout.contains("/* $(touch x) ; \" */"));
}

#[test]
fn init_writes_a_problem_that_tunes_and_overwrites_nothing() {
    let scratch = Scratch::new();
    scratch.run("init new --language c").exits(0);
    scratch.run("tune new/vector_add_c.toml --max-evals 2").exits(0);
    assert_eq!(scratch.records("vector_add_c.wisdom")[0]["verified"], true);
    scratch.run("init new --language c").exits(2).says("exists already");
}

#[test]
#[ignore = "needs OpenCL on the processor"]
fn opencl_faults_cost_only_themselves_and_a_changed_header_is_seen() {
    let scratch = Scratch::new();
    scratch.write("p.toml", problem("'range(7)'", "").replace("'k.c'", "'k.cl'\nblock = 8"));
    scratch.write("factor.h", "#define FACTOR 2\n");
    scratch.write(
        "k.cl",
        "#include \"factor.h\"\n#if A == 2\n#error broken\n#endif
        #if A == 1
        __attribute__((reqd_work_group_size(16, 1, 1)))
        #endif
        __kernel void k(volatile __global int* in, __global int* out) {
            if (A == 3) out[1L << 40] = 0;
            while (A == 4 && in[0]) {}
            out[get_global_id(0)] = FACTOR * in[get_global_id(0)];
            if (A == 5) out[-1] = 0;
        }",
    );
    let expected =
        ["ok", "launch_error", "compile_error", "crashed", "timeout", "4 bytes before its start", "ok"];
    assert_outcomes(&outcomes(&scratch, "--timeout 1"), &expected);
    scratch.write("factor.h", "#define FACTOR 3\n");
    assert!(scratch.run("run p.toml").exits(1).stdout.contains("expected 2, found 3"));
}

#[test]
#[ignore = "needs Python with jsonschema and kernel-tuner, which ships the published schema"]
fn results_in_t4_and_the_examples_fit_their_schemas() {
    let scratch = Scratch::new();
    scratch.write("k.c", DOUBLING);
    scratch.write("p.toml", problem("[0, 1]", "[metrics]\nrate = 'n / time'"));
    scratch.run("tune p.toml --results r.t4.json").exits(0);
    scratch.run("init").exits(0);
    let script = "import json, sys, tomllib, jsonschema, importlib.util, pathlib
home = pathlib.Path(importlib.util.find_spec('kernel_tuner').origin).parent
results = json.load(open('r.t4.json'))
jsonschema.validate(results, json.load(open(home / 'schema/T4/1.0.0/results-schema.json')))
assert [result['invalidity'] for result in results['results']] == ['correct', 'correctness']
for path in sys.argv[1:]:
    jsonschema.validate(tomllib.load(open(path, 'rb')), json.load(open('problem.schema.json')))";
    let mut python = std::process::Command::new("python3");
    python
        .args(["-c", script])
        .args(["c", "cuda", "opencl", "fortran"].map(crate::gallery::examples).concat());
    Ran::from(python.current_dir(scratch.path("")).output().unwrap()).exits(0);
}
