use serde_json::{Value as Json, json};

use super::*;
use crate::device::Attributes;
use crate::problem::{Check, Method, Passed};

const FILE: &str = r#"size = [{ n = 10 }, { n = 1000 }]
restrictions = ["block_size_x * tile <= 128"]
[parameters]
block_size_x = "powers_of_two(32, 128)"
tile = { values = [1, 2], default = 2 }
flag = ["", "-a -b"]
[arguments]
c = { type = "float", length = "n", expect = "a[i] + b[i]" }
a = { type = "float", length = "n", random = [2, 3] }
b = { type = "int", length = "n", fill = "i % 3" }
pad = { type = "float2", length = "block_size_x * tile", scratch = true }
blocks = { type = "int", value = "ceil_div(n, block_size_x)" }
[kernel]
name = "k"
source = "k.cu"
flags = ["{flag}"]
grid_divisors = [["block_size_x", "tile"]]
"#;

fn read_files(files: &[(&str, &[u8])], needs_code: bool) -> Result<Vec<Input>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.cu"), "void k() { tile; }").unwrap();
    files.iter().for_each(|(name, contents)| std::fs::write(folder.path().join(name), contents).unwrap());
    let declared = read(&folder.path().join(files[0].0), &SearchPaths::default(), needs_code);
    declared.map(|declared| declared.inputs).map_err(|error| error.cause)
}

fn read_toml(text: &str) -> Result<Vec<Input>, String> {
    read_files(&[("add.toml", text.as_bytes())], true)
}

#[test]
fn a_file_gives_a_problem_for_each_size() {
    let (inputs, device) = (read_toml(FILE).unwrap(), Attributes::typical());
    assert_eq!(inputs.iter().map(|input| input.problem.title()).collect::<Vec<_>>(), ["add 10", "add 1000"]);
    let problem = &inputs[1].problem;
    assert_eq!(&Problem::decode(&problem.encode()).unwrap(), problem);
    assert_eq!(problem.domain(&device).unwrap().count().configurations, 10);

    let (launch, scope) = (&problem.launches[0], problem.scope(&device));
    let config = problem.space.parse_config("block_size_x=64,flag=-a -b").unwrap();
    let build = launch.build(scope, &config).unwrap();
    assert_eq!(
        (build.defines, build.flags),
        (vec!["tile=2".to_owned(), "kernel_tuner=1".to_owned()], vec!["-a".to_owned(), "-b".to_owned()])
    );
    assert_eq!(launch.geometry(scope, &config).unwrap().grid, [8, 1, 1]);
    assert_eq!(
        launch.arguments[4].pass(scope, &config, &problem.buffers),
        Ok(Passed::Bytes(16i32.to_le_bytes().into()))
    );
    assert_eq!(problem.buffers[3].initial.bytes(), 128 * 8);
    assert_eq!((&problem.buffers[1].check, &problem.buffers[3].check), (&Check::Unchanged, &Check::Skip));
}

/// Stored trials were measured on these very numbers.
#[test]
fn recipes_give_the_same_numbers_in_every_release() {
    let Input { problem, data, .. } = read_toml(FILE).unwrap().remove(0);
    let floats =
        |bytes: Vec<u8>| bytes.as_chunks().0.iter().map(|word| f32::from_le_bytes(*word)).collect::<Vec<_>>();
    let a = floats(problem.buffers[1].initial.read(&problem, &data).unwrap());
    let c = floats(problem.buffers[0].reference().unwrap().read(&problem, &data).unwrap());
    assert_eq!(a[..2], [2.7784665, 2.7094426]);
    assert!((0..10).all(|i| (2.0..3.0).contains(&a[i]) && c[i] == a[i] + (i % 3) as f32));
}

#[test]
fn errors_name_the_line_and_what_was_meant() {
    for (old, new, message) in [
        ("x * tile <=", "x * tiles <=", "line 2: unknown name `tiles`; did you mean `tile`?"),
        (
            "grid_divisors",
            "Grid_Divisor",
            "line 17: unknown setting `Grid_Divisor`; did you mean `grid_divisors`?",
        ),
        ("default = 2", "default = 3", "line 5: parameter `tile`: its default, 3, is not among"),
        ("\"float2\"", "\"flaot2\"", "line 11: unknown type `flaot2`; did you mean `float2`?"),
        ("a[i] +", "a[i + 1] +", "line 8: `a` can be read only as `a[i]`"),
        ("i % 3", "i % tile", "line 10: unknown name `tile`"),
        ("\"k.cu\"", "\"gone.cu\"", "line 15: the source `gone.cu` is missing"),
        ("\"ceil_div(n, block_size_x)\"", "3000000000", "line 12: 3000000000 does not fit in i32"),
        ("default = 2", "group = 1", "line 2: this ties `block_size_x` to `tile`"),
        ("scratch = true", "atol = 1", "line 11: there is nothing to compare it with"),
        ("\"k\"", "\" \"", "line 14: a name cannot be empty"),
        ("[2, 3]", "[2, 3", "line 9: "),
        ("length = \"n\", fill", "length = \"2**50\", fill", "line 10: `b` is larger than the limit"),
        ("[kernel]", "[reference]\n[kernel]", "line 13: mark the arrays"),
    ] {
        let error = read_toml(&FILE.replace(old, new)).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn groups_add_up_and_pins_narrow_the_space() {
    let text = FILE.replace(r#"["", "-a -b"]"#, r#"{ values = ["", "-a", "-b"], group = "flags" }"#);
    let mut problem = read_toml(&text).unwrap().remove(0).problem;
    let count = |problem: &Problem| problem.domain(&Attributes::typical()).unwrap().count().configurations;
    assert_eq!(count(&problem), 5 + 3 - 1);
    problem.space.pin("block_size_x=64,tile=1").unwrap();
    assert_eq!(count(&problem), 3);
}

#[test]
fn a_numpy_file_must_be_what_the_argument_says() {
    let Input { problem, .. } = read_toml(FILE).unwrap().remove(0);
    let file = tempfile::NamedTempFile::new().unwrap();
    crate::npy::write(file.path(), &problem.buffers[1], &[7; 40]).unwrap();
    let saved = std::fs::read(file.path()).unwrap();
    let with = |kind: &str, saved: &[u8]| {
        let text = format!(
            "size = 10\narguments.a = {{ type = '{kind}', file = 'a.npy' }}\nkernel = {{ name = 'k', source = 'k.cu', block = 1 }}"
        );
        read_files(&[("p.toml", text.as_bytes()), ("a.npy", saved)], true)
    };
    let Input { problem, data, .. } = with("float", &saved).unwrap().remove(0);
    let here = data.into_keys().map(|digest| (digest, file.path().into())).collect();
    assert_eq!(problem.buffers[0].initial.read(&problem, &here).unwrap(), [7; 40]);
    assert!(with("double", &saved).unwrap_err().contains("its type is `<f4`"));
    assert!(with("float", &saved[..saved.len() - 4]).unwrap_err().contains("40 bytes"));
}

#[test]
fn a_t1_file_is_the_same_kind_of_problem() {
    let mut t1 = json!({
        "ConfigurationSpace": {
            "TuningParameters": [{"Name": "W", "Type": "int", "Values": "[2**i for i in range(4)]", "Default": 3}],
            "Conditions": [{"Parameters": ["W"], "Expression": "W > 1"}],
        },
        "KernelSpecification": {
            "Language": "OpenCL", "KernelName": "k", "KernelFile": "k.cu", "GlobalSize": {"X": "64"}, "LocalSize": {"X": "W"},
            "Arguments": [
                {"Name": "out", "Type": "int16", "MemoryType": "Vector", "Size": "ProblemSize[0] + max(W)", "FillType": "Constant", "FillValue": 0},
                {"Name": "tile", "Type": "float", "MemoryType": "Local", "Size": "W"},
            ],
            "ReferenceArguments": [{"Name": "r", "TargetName": "out", "FillType": "Generator", "DataSource": "i", "ValidationMethod": "AbsoluteDifference"}],
        },
    });
    let read = |t1: &Json, needs_code| read_files(&[("t.json", t1.to_string().as_bytes())], needs_code);
    let (problem, device) = (read(&t1, true).unwrap().remove(0).problem, Attributes::typical());
    let (launch, config) = (&problem.launches[0], problem.space.parse_config("W=4").unwrap());
    assert_eq!(
        (problem.title().as_str(), problem.domain(&device).unwrap().count().configurations),
        ("t 64", 3)
    );
    assert_eq!(launch.geometry(problem.scope(&device), &config).unwrap().grid, [16, 1, 1]);
    assert_eq!(
        launch.arguments[1].pass(problem.scope(&device), &config, &problem.buffers),
        Ok(Passed::Local(16))
    );
    assert_eq!((problem.buffers[0].initial.bytes(), problem.buffers[0].method), (2 * 72, Method::Sum));

    t1["KernelSpecification"]["KernelFile"] = json!("gone.cl");
    assert!(read(&t1, true).unwrap_err().contains("gone.cl"));
    assert!(read(&t1, false).unwrap()[0].problem.launches.is_empty());
}

#[test]
fn the_schema_has_the_settings_that_the_reader_has() {
    let schema: Json = serde_json::from_str(SCHEMA).unwrap();
    let listed = |table: &Json| table["properties"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!(listed(&schema), SETTINGS);
    assert_eq!(listed(&schema["$defs"]["parameter"]), space::SETTINGS);
    assert_eq!(listed(&schema["$defs"]["argument"]), arguments::settings());
    assert_eq!(listed(&schema["$defs"]["kernel"]), kernel::SETTINGS);
    assert_eq!(listed(&schema["properties"]["accuracy"]), expectations::ACCURACY_SETTINGS);
}
