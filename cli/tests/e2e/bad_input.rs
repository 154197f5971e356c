//! Bad input gets one message that names the file and the cause, and changes nothing.

use serde_json::{Value as Json, json};

use crate::support::*;

const WISDOM: &str = "{\"version\": \"1.0\", \"objective\": \"time\", \"key\": \"k<\", \"tunable_parameters\": [\"A\", \"B\"]}\n";

fn good(scratch: &Scratch) -> Json {
    let mut capture = capture("k<", 100, [2, 2]);
    capture["arguments"] = json!([scratch.array("float*", &[0; 8], Some(&[1; 8]))]);
    scratch.recording("k.csv", [2, 2], bowl((1, 1)));
    capture
}

#[track_caller]
fn refused(options: &str, file: &str, cause: &str, spoil: impl FnOnce(&Scratch, &mut Json)) {
    let scratch = Scratch::new();
    let mut capture = good(&scratch);
    scratch.write("w/k_.wisdom", WISDOM);
    spoil(&scratch, &mut capture);
    scratch.write("k.json", capture.as_str().map_or(capture.to_string(), Into::into));
    let before = scratch.read("w/k_.wisdom");
    let ran =
        scratch.run(&format!("tune k.json -o w --replay k.csv {options}")).exits(2).says(file).says(cause);
    assert_eq!((ran.stderr.lines().count(), ran.stdout.as_str()), (1, ""), "{}", ran.stderr);
    assert_eq!(scratch.read("w/k_.wisdom"), before);
}

#[test]
fn captures() {
    refused("", "k.json", "truncated", |_, capture| *capture = json!(capture.to_string()[..90]));
    refused("", "k.json", "not a Kernel Launcher capture", |_, capture| *capture = json!({"a": 1}));
    refused("", "k.json", "recursion limit", |_, c| {
        *c = json!(
            c.to_string().replace("\"restrictions\":[", &format!("\"restrictions\":{}", "[".repeat(99_999)))
        )
    });
    refused("gone.json", "gone.json", "No such file", |_, _| {});
    let restrict = |expr: Json| {
        move |_: &Scratch, capture: &mut Json| capture["config_space"]["restrictions"] = json!([expr])
    };
    refused("", "k.json", "restriction 1: unknown operator `**`", restrict(op("**", json!([1, 2]))));
    refused("", "k.json", "`!` has the wrong operands", restrict(op("!", json!([1, 2]))));
    refused("", "k.json", "unknown parameter `Z`", restrict(op("parameter", json!(["Z"]))));
    refused(
        "",
        "k.json",
        "unknown device attribute `COLOUR`",
        restrict(op("device_attribute", json!(["COLOUR"]))),
    );
    refused("", "k.json", "the space is empty", restrict(json!(false)));
    refused("", "k.json", "not among its values", |_, c| {
        c["config_space"]["parameters"][0]["default"] = json!(7)
    });
    refused("", "k.json", "the source `/far/k.cu` is missing", |_, capture| {
        capture["kernel"]["source"] = Json::Null;
        capture["kernel"]["file"] = json!("/far/k.cu");
    });
}

#[test]
fn the_deepest_allowed_expression_makes_it_through_the_coordinator() {
    let nested = |depth| (1..depth).fold(json!(1), |inner, _| op("select", json!([0, inner])));
    let scratch = Scratch::new();
    let mut capture = good(&scratch);
    capture["kernel"]["grid_size"][0] = nested(56);
    scratch.write("k.json", capture.to_string());
    scratch.run("tune k.json --replay k.csv").exits(0);
    refused("", "k.json", "limit of 56", |_, capture| capture["kernel"]["grid_size"][0] = nested(57));
}

#[test]
fn data_files() {
    let file = |capture: &Json| capture["arguments"][0]["file"].as_str().unwrap().to_owned();
    refused("", "k.json", ".bin` is missing", |scratch, c| {
        std::fs::remove_file(scratch.path(&file(c))).unwrap()
    });
    refused("", ".bin", "SHA-1", |scratch, capture| scratch.write(&file(capture), [9; 8]));
    refused("", "x.bin.gz", "corrupt", |scratch, capture| {
        scratch.write("x.bin.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\x03\x63");
        capture["arguments"][0]["file"] = json!("x.bin.gz");
    });
    refused("", "k.json", "its reference has 4", |s, c| {
        c["arguments"][0] = s.array("float*", &[0; 8], Some(&[1; 4]))
    });
    refused("--arg 3,skip", "--arg", "argument 3", |_, _| {});
}

#[test]
fn clashes() {
    let second = |key, size| {
        move |scratch: &Scratch, _: &mut Json| scratch.write("j.json", capture(key, size, [2, 2]).to_string())
    };
    refused("j.json", "k.json and j.json", "both need k_.wisdom", second("k>", 5));
    refused("j.json", "k.json and j.json", "only one can have the record", second("k<", 100));
    refused("j.json", "k.csv", "a recording is of one problem", second("k<", 5));
    refused("", "k_.wisdom", "holds the key `k<`", |_, capture| capture["key"] = json!("k>"));
    refused("", "k_.wisdom", "not a wisdom header", |scratch, _| scratch.write("w/k_.wisdom", "oops"));
    refused("", "k.csv", "has the parameters [C]", |scratch, _| scratch.write("k.csv", "C,time_ms\n1,2\n"));
    refused("-o k.json/w", "k.json/w", "cannot write", |_, _| {});
}

#[test]
fn a_machine_without_a_gpu_or_nvrtc() {
    let scratch = Scratch::new();
    scratch.write("k.json", good(&scratch).to_string());
    let bare = |line| {
        Ran::from(
            scratch
                .command(line)
                .env("CUDA_VISIBLE_DEVICES", "")
                .env("CUDA_HOME", scratch.path(""))
                .output()
                .unwrap(),
        )
    };
    bare("tune k.json").exits(2).says("NVIDIA driver");
    bare("run k.json").exits(2).says("NVIDIA driver");
    bare("check k.json").exits(2).says("NVRTC (libnvrtc.so) was not found under CUDA_HOME");
    let devices = bare("devices --json").exits(0).says("NVIDIA driver").json();
    let backends: Vec<_> =
        devices.as_array().unwrap().iter().map(|device| device["backend"].as_str().unwrap()).collect();
    // Scripts hold the devices' numbers, so only those of newer back ends may follow the processor.
    let older: Vec<_> = backends.iter().take_while(|name| !["hip", "vulkan"].contains(name)).collect();
    assert!(older.ends_with(&[&"host"]) && !backends.contains(&"cuda"), "{backends:?}");
    let checked = bare("check k.json --no-compile --json").exits(0).says("typical GPU").json();
    assert_eq!(
        (&checked[0]["key"], &checked[0]["problem_size"], &checked[0]["configurations"]),
        (&json!("k<"), &json!([100, 1, 1]), &json!(4))
    );
}

#[test]
fn a_damaged_wisdom_line_is_reported_and_kept() {
    let scratch = Scratch::new();
    scratch.recording("k_1.csv", [2, 2], bowl((1, 1)));
    scratch.run("tune --replay k_1.csv").exits(0).says("the parameters are A, B");
    scratch.write("k.wisdom", scratch.read("k.wisdom") + "{\"config\": [0, 0],}\n");
    for line in ["wisdom explain --from k.wisdom", "tune --replay New=k_1.csv"] {
        scratch.run(line).exits(0).says("1 lines that are no valid record");
    }
    assert!(scratch.read("k.wisdom").contains("[0, 0],}"));
}
