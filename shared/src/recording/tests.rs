use super::*;
use crate::trial::{FailureKind, Millis};

const CLEAN: &str = "tile,flag,share,status,time_ms\n8,,0.5,ok,1.25\n16,-O3,0.5,launch_error,\n";

fn parse(name: &str, text: &str) -> Result<Recording, Invalid> {
    Ok(Recording::parse_all(Path::new(name), text)?.remove(0))
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let clean = parse("k_10.csv", CLEAN).unwrap();
    for text in [
        "Results, December\r\n\r\nTile;Flag;Share;Status;Time_ms\r\n8;;0,5;OK;1,25\r\n;;;;\r\n16;'-O3;0,5;Launch Error;\r\n",
        "time_ms\ttile\tflag\tshare\tstatus\t\n1.25\t 8 \t\t0.5\tok\t\n\t16\t-O3\t0.5\tlaunch_error\t\n",
    ] {
        let saved = parse("k_10.csv", text).unwrap();
        assert_eq!(saved.outcomes, clean.outcomes, "{text}");
        let names = ["share", "tile", "flag"].map(String::from);
        let config = Config(vec![Value::Float(0.5), 16.into(), "-O3".into()]);
        assert_eq!(saved.outcome(&names, &config).unwrap().failure().unwrap().kind, FailureKind::LaunchError);
    }
}

#[test]
fn unclear_files_name_the_cause() {
    for (text, cause) in [
        ("a,b\n1,2\n", "no header"),
        ("a,status,time_ms\n", "no measurement"),
        ("a,status,time_ms\n1,ok,1,25\n", "line 2 has more cells"),
        ("a,status,time_ms\n1,ok,\n", "line 2: `time_ms`"),
        ("a,time_ms\n\"1,024\",0.5\n", "line 2: write `1,024` without thousands"),
        ("a;time_ms\n1.024;0,5\n", "`1.024` without thousands"),
        ("a;time_ms\n1 024;0,5\n", "`1 024` without thousands"),
        ("a,time_ms\n1,980\n2,\"1,250\"\n", "`1,250` may have a decimal mark or a thousands"),
        ("a;time_ms\n1;980\n2;1.250\n", "`1.250` may have"),
        ("a,time_ms\nx,1\n#y,2\n", "line 3: `#y` may be a value or start a comment"),
        ("time_ms,a\n1,#DIV/0!\n", "a spreadsheet's error"),
        ("a,time_ms\n０．５,1\n", "other digits"),
        ("a,time_ms,problem_size\n1,2,large\n", "line 2: "),
        ("a,status,time_ms\n1,fine,2\n", "unknown status `fine`"),
        ("a,status,time_ms\n1,ok,2\n1,ok,3\n", "two results for a=1"),
    ] {
        let error = parse("r.csv", text).err().unwrap();
        assert!(error.0.contains(cause), "{error}");
    }
}

#[test]
fn a_recording_of_one_size_does_not_answer_for_another() {
    let problem = parse("k_10.csv", CLEAN).unwrap().to_input().unwrap().problem;
    assert_eq!(problem.title(), "k 10");
    assert_eq!(parse("k_10.csv", CLEAN).unwrap().fit(&problem), Ok(Fit::Named));
    assert_eq!(parse("RTX_3090.csv", CLEAN).unwrap().fit(&problem), Ok(Fit::Possible));
    assert_eq!(parse("mine.csv", CLEAN).unwrap().fit(&problem), Ok(Fit::Possible));
    assert!(parse("k_20.csv", CLEAN).unwrap().fit(&problem).unwrap_err().0.contains("size 20"));
}

#[test]
fn a_kernel_tuner_cache_gives_its_device_size_and_failures() {
    let text = r#"{"device_name": "G", "kernel_name": "k", "problem_size": 64, "tune_params_keys": ["a"], "cache": {
        "2": {"a": 2, "time": 0.5, "times": [0.4, 0.6]},
        "1": {"a": 1, "time": "CompilationFailedConfig"},
        "3": {"a": 3, "time": "InvalidConfig"}}}"#;
    let recording = parse("c.json", text).unwrap();
    let problem = recording.to_input().unwrap().problem;
    assert_eq!((problem.title(), recording.device.as_deref()), ("k 64".into(), Some("G")));
    let outcome = |a: i64| recording.outcome(&["a".into()], &Config(vec![a.into()]));
    assert_eq!(outcome(2).unwrap().time(), Some(Millis(0.5)));
    assert_eq!(outcome(1).unwrap().status(), "compile_error");
    assert_eq!(outcome(3), None);
}

fn statuses(text: &str) -> Vec<String> {
    let recording = parse("r.json", text).unwrap();
    recording
        .outcomes
        .values()
        .map(|outcome| outcome.time().map_or(outcome.status(), |time| time.0.to_string()))
        .collect()
}

#[test]
fn a_cache_file_that_was_left_open_keeps_its_whole_results() {
    let open = r#"{"device_name": "D", "kernel_name": "k", "problem_size": "callable", "tune_params_keys": ["a"], "cache": {
"1": {"a": 1, "time": 2.5, "times": [2.5]},
"2": {"a": 2, "__error__": "CompilationFailedConfig"},
"3": {"a": 3, "GFLOP/s": "InvalidConfig"},
"4": {"a": 4, "GFLOP/s": "RuntimeFailedConfig"},"#;
    for text in [
        open.to_owned(),
        format!("{open}\n\"5\": {{\"a\": 5, \"time\": 1"),
        format!("{}}}\n}}", open.trim_end_matches(',')),
    ] {
        assert_eq!(statuses(&text), ["2.5", "compile_error", "launch_error"]);
    }
}

#[test]
fn t4_and_ktt_results_are_read_with_their_units_and_failures() {
    use serde_json::json;
    let t4 = |a: i64, invalidity: &str, measurements| json!({"configuration": {"a": a}, "invalidity": invalidity, "correctness": 1, "times": {"runtimes": [1000, 3000]}, "measurements": measurements});
    let results = [
        t4(1, "correct", json!([])),
        t4(2, "correct", json!([{"name": "time", "value": 4, "unit": "s"}])),
        t4(3, "timeout", json!([])),
        t4(4, "constraints", json!([])),
    ];
    assert_eq!(
        statuses(&json!({"metadata": {"timeunit": "microseconds"}, "results": results}).to_string()),
        ["2", "4000", "timeout"]
    );

    let ktt = |a: i64, status: &str, time: f64| json!({"KernelName": "k", "Status": status, "TotalDuration": time, "Configuration": [{"Name": "a", "Value": a}]});
    let results = [ktt(1, "Ok", 9e6), ktt(2, "ValidationFailed", 0.0), ktt(1, "Ok", 5e5)];
    assert_eq!(
        statuses(&json!({"Metadata": {"TimeUnit": "Nanoseconds"}, "Results": results}).to_string()),
        ["0.5", "wrong_output"]
    );
}

#[test]
fn a_cache_files_size_may_have_a_point_and_its_times_may_not_be_text() {
    let cache = |time: &str| {
        format!(
            r#"{{"device_name": "D", "kernel_name": "k", "problem_size": [1e3, 2], "tune_params_keys": ["a"], "cache": {{"1": {{"a": 1, "time": {time}}}}}}}"#
        )
    };
    assert_eq!(parse("r.json", &cache("2")).unwrap().size, Some(ProblemSize([1000, 2, 1])));
    assert_eq!(parse("r.json", &cache("\"2\"")).err().unwrap().0, "result 1: it has no time above 0");
}

#[test]
fn comments_are_skipped_and_directives_are_values() {
    let text = "a,time_ms\n# measured on Monday, at noon\n#3,0.5\n#pragma unroll,1.250\nplain,2\n";
    assert_eq!(statuses(text), ["1.25", "2"]);
}

#[test]
fn what_python_writes_is_read_and_values_are_spelled_as_it_does() {
    let text = r#"{"device_name": "", "kernel_name": "NaN", "problem_size": 1, "tune_params_keys": ["a"], "cache": {
        "None": {"a": null, "time": 1.0, "GB/s": NaN, "gain": -Infinity},
        "inf": {"a": Infinity, "time": 2.0},
        "[1, 2]": {"a": [1, 2], "time": Infinity}}}"#;
    let recording = parse("c.json", text).unwrap();
    assert_eq!((recording.device, recording.key.as_deref()), (None, Some("NaN")));
    assert_eq!(recording.parameters[0].values, ["None".into(), "inf".into(), "[1, 2]".into()]);
    assert_eq!(statuses(text), ["1", "2", "launch_error"]);
    let spelled = [1e-5, 1e-4, 1.5e16, 1e15, 2.5e-100].map(|number| spell_as_python(&Value::Float(number)));
    assert_eq!(spelled, ["1e-05", "0.0001", "1.5e+16", "1000000000000000.0", "2.5e-100"]);
}

#[test]
fn t4_values_that_are_all_in_quotes_match_numbers_and_bools() {
    let text = r#"{"results": [{"configuration": {"a": "0.500000", "b": "true"}, "invalidity": "correct",
        "correctness": 1, "times": {"runtimes": [2]}}]}"#;
    let config = Config(vec![Value::Float(0.5), Value::Bool(true)]);
    assert!(parse("r.json", text).unwrap().outcome(&["a".into(), "b".into()], &config).is_some());
}

#[test]
fn a_results_file_gives_a_recording_for_each_size_and_device() {
    let text = "a,time_ms,problem_size,device\n1,2,8,X\n1,3,16,X\n1,4,8,Y\n2,5,8,X\n";
    let all = Recording::parse_all("r.csv".as_ref(), text).unwrap();
    let found =
        all.iter().map(|own| (own.size.unwrap().0[0], own.device.as_deref().unwrap(), own.outcomes.len()));
    assert_eq!(Vec::from_iter(found), [(8, "X", 2), (16, "X", 1), (8, "Y", 1)]);
}
