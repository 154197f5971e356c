//! Older releases of NVRTC, and the layouts in which toolkits are installed.

use std::os::unix::fs::symlink;
use std::path::Path;

use super::*;

/// The roots of NVIDIA's Python packages of NVRTC 11.8 and 12.4.
fn old_toolkits() -> Vec<String> {
    let list = std::env::var("TUNEFLEET_TEST_OLD_TOOLKITS").expect("set TUNEFLEET_TEST_OLD_TOOLKITS");
    list.split(':').map(str::to_owned).collect()
}

#[test]
#[ignore = "needs NVRTC 11.8 and 12.4"]
fn older_nvrtcs_compile_the_gallery_and_serve_the_cards_of_their_time() {
    let site = Site::with_nvidia_driver();
    site.scratch.write("p.toml", format!("{CUDA_PROBLEM}flags = ['-arch=sm_80']"));
    site.scratch.write(
        "k.cu",
        "#include <cuda_fp16.h>\n#include <limits>\n__global__ void k() { static_assert(sizeof(__half) > A); }");
    for (toolkit, version) in old_toolkits().iter().zip(["11.8", "12.4"]) {
        let home = ("CUDA_HOME", toolkit.as_str());
        let mut check = site.scratch.command("check p.toml");
        check.args(
            ["matmul/matmul_cuda.toml", "particles/particles_cuda.toml", "texture/resample_cuda.toml"]
                .map(|name| checkout("kernels").join(name)),
        );
        Ran::from(check.envs([home]).output().unwrap()).exits(0);
        Ran::from(site.scratch.command("check p.toml --compile-all").envs([home]).output().unwrap()).exits(0);
        assert!(
            site.finding(&[home, ("CUDA_FAKE_CAPABILITY", "70")], &format!("nvrtc {version}"))
                .starts_with("ok")
        );
        assert!(
            site.finding(&[home, ("CUDA_FAKE_CAPABILITY", "120")], "cannot compile for")
                .ends_with("a newer toolkit")
        );
    }
    let driver_535 = [("CUDA_HOME", &*old_toolkits()[1]), ("CUDA_FAKE_VERSION", "12020")];
    assert!(site.finding(&driver_535, "could not load its PTX").starts_with("warning"));
}

#[test]
#[ignore = "needs NVRTC"]
fn parameters_may_have_the_names_that_standard_headers_use_inside() {
    let scratch = Scratch::new();
    let names = ["T", "N", "B", "V", "x", "a", "Size", "h"];
    let parameters = names.map(|name| format!("{name} = [3]\n")).concat();
    scratch.write("p.toml", CUDA_PROBLEM.replace("[kernel]", &(parameters + "[kernel]")));
    let headers =
        ["algorithm", "cmath", "complex", "cstdlib", "iterator", "limits", "type_traits", "utility"];
    let includes = headers.map(|name| format!("#include <{name}>\n")).concat();
    scratch.write(
        "k.cu",
        format!("{includes}static_assert({} == 24);\n__global__ void k() {{}}", names.join(" + ")),
    );
    scratch.run("check p.toml").exits(0);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_toolkit_among_the_c_librarys_headers_compiles_sources_that_include_those() {
    let (scratch, home) = (Scratch::new(), std::env::var("CUDA_HOME").unwrap());
    scratch.write("usr/include/features.h", "#error the C library's own header\n");
    let names = ["string.h", "time.h", "inttypes.h", "memory.h"];
    names.iter().for_each(|name| scratch.write(&format!("usr/include/{name}"), "#include <features.h>\n"));
    scratch.write("usr/include/cuda_fp16.h", "");
    std::fs::create_dir(scratch.path("usr/lib")).unwrap();
    for entry in Path::new(&home).join("lib").read_dir().unwrap().flatten() {
        let copy = scratch.path("usr/lib").join(entry.file_name());
        // A symbolic link would lead to the real headers.
        match entry.file_name().to_string_lossy().starts_with("libnvrtc.so") {
            true => drop(std::fs::copy(entry.path(), copy).unwrap()),
            false => symlink(entry.path(), copy).unwrap(),
        }
    }
    scratch.write("p.toml", CUDA_PROBLEM);
    scratch
        .write("k.cu", names.map(|name| format!("#include <{name}>\n")).concat() + "__global__ void k() {}");
    Ran::from(scratch.command("check p.toml").env("CUDA_HOME", "usr").output().unwrap()).exits(0);
}
