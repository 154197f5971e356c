//! Real NVRTC, without a GPU.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;

use tunefleet_cuda::{Compiler, Target, Toolkit};
use tunefleet_shared::problem::{Binary, Build};
use tunefleet_shared::trial::Failure;

fn compile(source: &str, standard: &str, target: Target) -> Result<Binary, Failure> {
    let build = Build {
        source: "k.cu".into(),
        pre_includes: vec![],
        name_expression: "(void(*)(float*))k".into(),
        flags: vec![format!("-std=c++{standard}")],
        defines: vec![],
        ..Build::default()
    };
    let sources = BTreeMap::from([("k.cu".into(), source.into())]);
    Compiler::new(Toolkit::find().unwrap()).unwrap().compile(&sources, &build, target)
}

#[test]
#[ignore = "needs NVRTC"]
fn the_stand_in_headers_give_the_standard_answers() {
    for standard in ["11", "14", "17", "20"] {
        let binary = compile(include_str!("stand_ins.cu"), standard, Target::Ptx(80));
        let binary = binary.unwrap_or_else(|failure| panic!("C++{standard}: {}", failure.reason));
        assert_eq!(binary.log, "", "C++{standard}");
        assert!(String::from_utf8_lossy(&binary.image).contains(".entry _Z1kPf"));
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn toolkit_headers_compile_beside_the_stand_ins() {
    let source = "#include <cstdint>\n#include <type_traits>\n#include <cuda_fp16.h>\n#include <cuda_bf16.h>\n\
        #include <cuda_runtime.h>\n#include <cooperative_groups.h>\n\
        __global__ void k(float* x) { *x = __half2float(__half(*x)); }";
    let binary = compile(source, "17", Target::MachineCode(90)).unwrap_or_else(|f| panic!("{}", f.reason));
    assert!(binary.image.starts_with(b"\x7fELF"));
}

#[test]
#[ignore = "needs NVRTC"]
fn a_missing_system_header_is_empty_and_a_missing_local_one_is_an_error() {
    let kernel = "\n__global__ void k(float*) {}";
    assert!(compile(&format!("#include <iostream>{kernel}"), "11", Target::Ptx(80)).is_ok());
    let failure = compile(&format!("#include \"mine.h\"{kernel}"), "11", Target::Ptx(80)).unwrap_err();
    assert!(failure.headline().contains("mine.h not found: use -I"), "{failure}");
}

#[test]
#[ignore = "needs NVRTC"]
fn machine_code_comes_with_the_ptx_and_precompiled_headers_change_neither() {
    let source = "// top\n#include <cub/block/block_reduce.cuh>\n__global__ void k(float* x) { *x = cub::BlockReduce<float, WIDTH_OF_BLOCK>().Sum(*x) + __LINE__; }";
    let (sources, folder) = (BTreeMap::from([("k.cu".into(), source.into())]), tempfile::tempdir().unwrap());
    let compile = |compiler: &mut Compiler, width: u32, target| {
        let (flags, defines) = (vec!["-std=c++17".into()], vec![format!("WIDTH_OF_BLOCK={width}")]);
        compiler
            .compile(
                &sources,
                &Build {
                    source: "k.cu".into(),
                    name_expression: "k".into(),
                    flags,
                    defines,
                    ..Build::default()
                },
                target,
            )
            .unwrap()
    };
    let [mut plain, mut precompiling] = [(); 2].map(|()| Compiler::new(Toolkit::find().unwrap()).unwrap());
    precompiling.precompile_in(folder.path().into());
    let last = [32, 32, 32, 64, 128].map(|width| compile(&mut precompiling, width, Target::MachineCode(90)))
        [4]
    .clone();
    assert!(last.options.contains(&"--pch".into()) && folder.path().read_dir().unwrap().count() == 1);
    assert_eq!(
        (&last.portable_image, last.spill_bytes()),
        (&compile(&mut plain, 128, Target::Ptx(90)).image, Some(0))
    );
}
