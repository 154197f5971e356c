//! The CUDA back end's kernels that restore and check arrays, run on the processor behind a simulated driver.

use super::*;

/// The length is no multiple of four, so that each array ends within one of the 16-byte words that are checked.
const PROBLEM: &str = "size = 1003
[parameters]
FAULT = [0, 1, 2, 3, 4, 5, 6]
[arguments]
out = { type = 'float', length = 1003, fill = 2, expect = 'i + 3' }
in = { type = 'float', length = 1003, fill = 'i' }
n = { type = 'int', value = 1003 }
fault = { type = 'int', value = 'FAULT' }
[kernel]
name = 'add_one'
source = 'k.cu'
block = 64
";

#[test]
#[ignore = "needs NVRTC"]
fn each_way_to_leave_the_arrays_wrong_is_found_and_harms_no_other_configuration() {
    let site = Site::new();
    let [launches, checks] = ["cuda_launches.c", "cuda_checks.cpp"]
        .map(|name| checkout("cli/tests/stand_ins").join(name).display().to_string());
    site.install("cuda.c", "libcuda.so.1", &[&launches, &checks, "-lstdc++"]);
    site.scratch.write("p.toml", PROBLEM);
    site.scratch.write("k.cu", "__global__ void add_one(float* out, float* in, int n, int fault) {}");
    site.run("tune p.toml --results trials.csv", &[]).exits(0);

    let mut rows = read_csv(site.scratch.path("trials.csv"));
    rows.sort_by_key(|row| row["FAULT"].clone());
    let expected = [
        ("ok", ""),
        ("wrong_output", "out, index 1002: expected 1005.0, found 0.0"),
        ("wrong_output", "before"),
        ("wrong_output", "past"),
        ("wrong_output", "in, index 5: expected 5.0, found -1.0"),
        ("wrong_output", "out, index 0: expected 3.0, found 2.0"),
        ("ok", ""),
    ];
    assert_eq!(rows.len(), expected.len());
    for (row, (status, reason)) in rows.iter().zip(expected) {
        assert!(row["status"] == status && row["reason"].contains(reason), "{row:?}");
    }
    assert_eq!(rows[0]["verified"], "true");
}
