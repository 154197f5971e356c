//! `check` with the real compiler.

use serde_json::{Value as Json, json};

use crate::support::*;

#[test]
#[ignore = "needs NVRTC"]
fn sources_and_headers_of_another_machine_are_found_and_kept_apart() {
    let scratch = Scratch::new();
    let source = "\u{feff}#include \"a/part.h\"\r\n#include \"b/part.h\"\n#include <lib/deep.h>\n#include VARIANT\n\
        #if 0\n#include \"never.h\"\n#endif\nstatic_assert(FROM_A + FROM_B + DEEP + CHOSEN + FIRST + ONCE == 21, \"\");\n\
        __global__ void k() {}";
    scratch.write("c/kernels/k.cu", source);
    for (folder, name, value) in [("a", "FROM_A", 1), ("b", "FROM_B", 2)] {
        scratch
            .write(&format!("c/kernels/{folder}/part.h"), "#include \"common.h\"\n#include \"../once.h\"\n");
        scratch.write(&format!("c/kernels/{folder}/common.h"), format!("const int {name} = {value};\n"));
    }
    scratch.write("c/kernels/once.h", "#pragma once\nconst int ONCE = 6;\n");
    scratch.write("c/kernels/v/chosen.h", "const int CHOSEN = 4;\n");
    scratch.write("c/first.h", "const int FIRST = 5;\n");
    scratch.write("elsewhere/lib/deep.h", "const int DEEP = 3;\n");
    let mut capture = capture("k", 1, [1, 1]);
    let kernel = &mut capture["kernel"];
    (kernel["source"], kernel["file"]) = (Json::Null, json!("/home/far/app/kernels/k.cu"));
    kernel["headers"] = json!([{"file": "/home/far/first.h", "content": null}]);
    kernel["defines"]["VARIANT"] = json!("\"v/chosen.h\"");
    kernel["compile_flags"] = json!(["-I/home/far/include", ""]);
    scratch.write("c/k.json", capture.to_string());
    scratch.run("check c/k.json").exits(1).says("lib/deep.h not found");
    scratch.run("check c/k.json -I elsewhere").exits(0);
}

#[test]
#[ignore = "needs NVRTC"]
fn a_default_that_does_not_compile_fails_the_check_with_its_log() {
    let scratch = Scratch::new();
    let mut capture = capture("k", 1, [1, 1]);
    capture["kernel"]["source"] = json!("__global__ void k() {\n oops(); }");
    scratch.write("k.json", capture.to_string());
    let ran = scratch
        .run("check k.json --json")
        .exits(1)
        .says("kernel.cu(2): error: identifier \"oops\" is undefined");
    assert_eq!(ran.json()[0]["compiles"], false);
}
