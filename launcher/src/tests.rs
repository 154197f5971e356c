//! What needs no GPU.
#![allow(clippy::unwrap_used)]

use std::path::Path;

use serde_json::{Value as Json, json};
use tunefleet_shared::capture::{self, Recorded, SearchPaths};
use tunefleet_shared::device::{Attributes, BackendKind, DeviceClass};
use tunefleet_shared::problem::{Geometry, ProblemSize};

use crate::blueprint::{Blueprint, Recording};
use crate::signature::{self, Signature};
use crate::*;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../kernels/vector_add");

/// As the example capture was declared in C++.
pub(crate) fn vector_add() -> KernelBuilder {
    let mut builder = KernelBuilder::new("vector_add", Source::file(format!("{EXAMPLE}/src/vector_add.cu")));
    let threads = builder.tune("block_size", [32, 64, 128, 256, 512, 1024]);
    let each = builder.tune("elements_per_thread", [1, 2, 4, 8]);
    builder
        .tuning_key("vector_add_float")
        .problem_size(arg(0))
        .block_size(&threads)
        .grid_divisors(&threads * &each);
    builder.template_type::<f32>().define("ELEMENTS_PER_THREAD", each);
    builder
}

fn args(n: i32) -> Vec<Arg> {
    vec![Arg::scalar(n), Arg::array_mut::<f32>(8, 100), Arg::array::<f32>(8, 100), Arg::array::<f32>(8, 100)]
}

pub(crate) fn recording(n: i32) -> Recording {
    let array = |type_name: &str, changed| Recorded {
        type_name: type_name.into(),
        is_array: true,
        bytes: vec![0; 4 * n as usize],
        changed,
    };
    let scalar =
        Recorded { type_name: "int".into(), is_array: false, bytes: n.to_ne_bytes().into(), changed: None };
    let contents = vec![
        scalar,
        array("float*", Some(vec![1; 4 * n as usize])),
        array("float const*", None),
        array("float const*", None),
    ];
    Recording { size: ProblemSize([n as u64, 1, 1]), args: args(n), contents }
}

pub(crate) fn device(name: &str) -> DeviceClass {
    DeviceClass::new(name.into(), BackendKind::Cuda, Attributes::typical())
}

/// Each record is a device, a size, a block size and a time.
pub(crate) fn wisdom(records: &[(&str, u32, i64, f64)]) -> String {
    let header = json!({"version": "1.0", "objective": "time", "key": "vector_add_float", "tunable_parameters": ["block_size"]});
    let line = |&(device, size, block, time): &(&str, u32, i64, f64)| {
        format!(
            "\n{}",
            json!({"config": [block], "problem_size": [size], "time": time, "environment": {"device_name": device}})
        )
    };
    format!("{header}{}", records.iter().map(line).collect::<String>())
}

fn blueprint(builder: KernelBuilder) -> Blueprint {
    Blueprint::new(builder, &SearchPaths::default()).unwrap()
}

fn geometry(builder: KernelBuilder, config: Config, mut args: Vec<Arg>) -> Result<Geometry> {
    let own = blueprint(builder);
    let size = own.prepare(&mut args)?;
    own.plan(&config.within(&own.problem.space)?, &device("GPU"), size)?.1.geometry(&args)
}

#[test]
fn a_capture_says_what_kernel_launchers_does_and_the_tuner_builds_the_same() {
    let (own, folder) = (blueprint(vector_add()), tempfile::tempdir().unwrap());
    let path = own.capture(&recording(1_000_000), &folder.path().join("new")).unwrap();
    let theirs = Path::new(EXAMPLE).join(path.file_name().unwrap());
    let [ours, theirs] = [&path, &theirs].map(|path| {
        let mut json: Json = std::fs::read_to_string(path).unwrap().parse().unwrap();
        (json["environment"], json["kernel"]["file"]) = (Json::Null, Json::Null);
        let files =
            json["arguments"].as_array_mut().unwrap().iter_mut().flat_map(|own| own.as_object_mut().unwrap());
        files
            .filter(|(name, _)| name.ends_with("file") || name.ends_with("hash"))
            .for_each(|(_, value)| *value = Json::Null);
        json
    });
    assert_eq!(ours, theirs);

    let (input, class) = (capture::read(&path, &SearchPaths::default()).unwrap(), device("GPU"));
    let (tuned, config) = (&input.problem, own.problem.space.default_config());
    let (signature, ()) = Signature::find(&args(1), |_| Ok(())).unwrap();
    let build = signature.cast(&own.plan(&config, &class, tuned.size).unwrap().0);
    assert_eq!(build, tuned.launches[0].build(tuned.scope(&class.attributes), &config).unwrap());
    assert!(tuned.has_reference() && tuned.sources == own.problem.sources && input.data.len() == 2);
}

#[test]
fn expressions_read_arguments_sizes_and_the_device_and_captures_get_the_arguments_values() {
    let mut builder = vector_add();
    let threads = builder.parameter("block_size");
    builder.include_header(Source::text("one.h", "#define ONE 1")).problem_size((arg(0) * 2, 3));
    builder.grid_size((
        problem_size(0).div_ceil(&threads),
        problem_size(1).min(2),
        (arg(0) / 40.0).ceil().max(-&threads),
    ));
    builder.shared_memory(select(
        !threads.lt(64) & arg(0).ge(1),
        [0.into(), 100 - device_attribute(Attribute::WarpSize) % 5],
    ));
    let config = Config::default().with("block_size", 64);
    let expected = Geometry { shared_memory: 98, ..Geometry::plain([4, 2, 3], [64, 1, 1]) };
    assert_eq!(geometry(builder.clone(), config.clone(), args(100)).unwrap(), expected);

    let (own, folder) = (blueprint(builder), tempfile::tempdir().unwrap());
    let path =
        own.capture(&Recording { size: ProblemSize([200, 3, 1]), ..recording(100) }, folder.path()).unwrap();
    let problem = capture::read(&path, &SearchPaths::default()).unwrap().problem;
    let captured = problem.launches[0]
        .geometry(problem.scope(&Attributes::typical()), &config.within(&problem.space).unwrap());
    assert_eq!((captured.unwrap(), &problem.sources), (expected, &own.problem.sources));
    assert!(path.ends_with("vector_add_float_200x3.json"));
}

#[test]
fn processors_and_buffer_sizes_run_in_order_before_the_size_is_found() {
    let mut builder = vector_add();
    builder.argument_processor(|args| {
        args[0] = Arg::scalar(args[0].value().and_then(|own| own.as_i64()).unwrap() as i32 * 10);
        Ok(())
    });
    builder.buffer_size(1, arg(0)).problem_size_with(|args| [args[1].elements().unwrap() as u32, 1, 1]);
    let grid = |n| {
        geometry(builder.clone(), Config::default(), args(n))
            .map(|own| own.grid[0])
            .map_err(|error| error.to_string())
    };
    assert_eq!(grid(7), Ok(3));
    assert_eq!(grid(11), Err("argument 1: it needs 110 elements, and has 100".into()));
    assert_eq!(grid(-1), Err("buffer size: -10 is out of range".into()));
}

#[test]
fn mistakes_are_named() {
    type Mistake = (fn(&mut KernelBuilder), &'static str);
    let mistakes: [Mistake; 9] = [
        (|own| _ = own.tune("block_size", [1]), "declared twice"),
        (|own| _ = own.tune("x", [0; 0]), "it has 0 values"),
        (|own| _ = own.tune("x", [f64::NAN]), "finite"),
        (|own| _ = own.tune_with_default("x", [1, 2], 3), "not among its values"),
        (|own| _ = own.define("N", arg(0)), "`arg(0)`"),
        (|own| _ = own.problem_size(own.parameter("block_size")), "only on arguments"),
        (|own| _ = own.include_header(Source::file("absent.h")), "`absent.h` is missing"),
        (|own| _ = own.restrict((0..99).fold(Expr::from(1), |sum, _| sum + 1)), "nests deeper"),
        (|own| *own = KernelBuilder::new("k", Source::text("k.cu", "")), "needs a block size"),
    ];
    for (make, words) in mistakes {
        let mut builder = vector_add();
        make(&mut builder);
        let error = WisdomKernel::new(builder).err().unwrap().to_string();
        assert!(error.contains(words), "{error}");
    }
    let refusal = |config, args| geometry(vector_add(), config, args).unwrap_err().to_string();
    assert!(refusal(Config::default().with("blocksize", 32), args(1)).contains("did you mean `block_size`"));
    assert!(refusal(Config::default().with("block_size", 33), args(1)).contains("cannot be 33"));
    assert!(refusal(Config::default(), args(1).split_off(1)).contains("arg(0) must be a number"));
}

#[test]
fn wisdom_comes_from_the_first_usable_file_and_its_nearest_usable_record() {
    let (mut builder, folder) = (vector_add(), tempfile::tempdir().unwrap());
    builder.restrict(builder.parameter("block_size").ne(512));
    let good = wisdom(&[
        ("A", 10, 64, 2.0),
        ("A", 10, 128, 1.0),
        ("A", 90, 256, 1.0),
        ("B", 50, 33, 1.0),
        ("B", 50, 512, 1.0),
    ]);
    let texts = [
        "{broken".into(),
        good.replace("vector_add_float", "other"),
        good.replace("block_size", "gone"),
        format!("\u{feff}{good}\r\nnoise"),
        wisdom(&[]),
    ];
    let folders = Vec::from_iter((0..6).map(|at| folder.path().join(at.to_string())));
    for (folder, text) in folders[1..].iter().zip(texts) {
        std::fs::create_dir(folder).unwrap();
        std::fs::write(folder.join("vector_add_float.wisdom"), text).unwrap();
    }
    let own = blueprint(builder);
    assert!(own.local_wisdom(&folders[..4]).is_none());
    let (_, file) = own.local_wisdom(&folders).unwrap();
    let pick = |name, size| {
        own.pick(&[&file], &device(name), ProblemSize([size, 1, 1]))
            .map(|(quality, config)| format!("{quality:?} {}", own.describe(&config)))
            .unwrap()
    };
    assert_eq!(pick("A", 10), "Exact block_size=128,elements_per_thread=1");
    assert!(
        pick("A", 60).starts_with("OtherSize block_size=256")
            && pick("B", 49).starts_with("OtherDevice block_size=128")
    );
}

#[test]
fn kernel_launchers_variables_are_read() {
    let read = |pairs: &[(&str, &str)]| {
        Settings::from_variables(|name| {
            pairs.iter().find(|own| name == format!("KERNEL_LAUNCHER_{}", own.0)).map(|own| own.1.into())
        })
    };
    let own = read(&[
        ("CAPTURE", "vector_*, a.b<c>"),
        ("CAPTURE_FORCE", "*_mat_*"),
        ("CAPTURE_SKIP", "3"),
        ("WISDOM", "x:y"),
        ("DIR", "z"),
    ]);
    assert_eq!(
        ["vector_", "a.b<c>", "axb<c>", "my_vector_", "_mat_"].map(|key| own.captures(key, false)),
        [true, true, false, false, true]
    );
    assert_eq!(["vector_add", "a_mat_b"].map(|key| own.captures(key, true)), [false, true]);
    assert_eq!(
        (own.wisdom_dirs, own.capture_dir, own.capture_skip),
        ([".", "x", "y"].map(Into::into).into(), "z".into(), 3)
    );
    let all = [&[("CAPTURE", "1")][..], &[("CAPTURE", "0")], &[("CAPTURE", "*"), ("CAPTURE_SKIP", "-1")]];
    assert_eq!(all.map(|pairs| read(pairs).captures("0", false)), [true, false, false]);
}

#[test]
fn a_problem_file_takes_its_size_from_the_argument_that_passes_it() {
    let builder = KernelBuilder::from_file(format!("{EXAMPLE}/vector_add_cuda.toml")).unwrap();
    let mut args = args(1000);
    args.rotate_left(1);
    assert_eq!(geometry(builder, Config::default().with("tile", 4), args).unwrap().grid, [8, 1, 1]);
    for (file, words) in
        [("vector_add_c.toml", "only a CUDA kernel"), ("../convolution/separable_cuda.toml", "a pipeline")]
    {
        assert!(
            KernelBuilder::from_file(format!("{EXAMPLE}/{file}")).err().unwrap().to_string().contains(words)
        );
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn arguments_must_have_the_kernels_types() {
    let find = |source: &str, args: &[Arg]| {
        let mut builder = KernelBuilder::new("k", Source::text("k.cu", source));
        builder.problem_size(1).block_size(1);
        let own = blueprint(builder);
        let build = own.plan(&own.problem.space.default_config(), &device("GPU"), ProblemSize::default())?.0;
        let found = Signature::find(args, |signature| {
            signature::compile(&own.problem.sources, &signature.cast(&build), 90)
        });
        found.map(|(signature, _)| signature)
    };
    let args = [Arg::scalar(1usize), Arg::array_mut::<u64>(0, 0), Arg::array::<i8>(0, 0)];
    let signature = find(
        "extern \"C\" __global__ void k(size_t, unsigned long long*, const char* __restrict__) {}",
        &args,
    )
    .unwrap();
    assert_eq!(signature.types, ["unsigned long", "unsigned long long*", "char const*"]);
    assert!(signature.check(&args).is_ok() && signature.check(&args[1..]).is_err());

    let one = [Arg::array::<f32>(0, 0)];
    assert!(find("template <class T> __global__ void k(const T*) {}", &one).is_ok());
    for source in [
        "__global__ void k(float*) {}",
        "__global__ void k(const float*, int) {}",
        "template <class T> __global__ void k(T, T) {}",
    ] {
        assert!(
            matches!(find(source, &one), Err(Error::Arguments(text)) if text.contains("(float const*)")),
            "{source}"
        );
    }
    for source in ["__global__ void other() {}", "__global__ void k(const float*) { nonsense; }"] {
        assert!(
            matches!(find(source, &one), Err(Error::Compile(log)) if log.contains("undefined")),
            "{source}"
        );
    }
}
