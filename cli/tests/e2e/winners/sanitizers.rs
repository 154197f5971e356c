//! `--sanitize` passes over a winner whose outputs are right only by luck.

use super::{timed_problem, tune};
use crate::support::*;

#[test]
#[ignore = "needs the libraries of AddressSanitizer and UBSan"]
fn host_code_that_reads_past_an_array_or_overflows_is_passed_over() {
    let scratch = Scratch::new();
    scratch.write("p.toml", timed_problem("[0, 1, 2, 3]"));
    scratch.write(
        "k.c",
        "float k(int* out) {
            volatile int unused = 2147483647;
            if (A == 3) unused = out[1];
            if (A == 2) unused += A;
            out[0] = 1;
            return 9 - A;
        }",
    );
    let ran = scratch
        .run("tune p.toml --sanitize --json")
        .exits(0)
        .says("AddressSanitizer")
        .says("signed integer overflow");
    assert_eq!(ran.says("find no error in the winner").json()[0]["winner"]["config"]["A"], 1);
    assert_eq!(tune(&scratch, "")["winner"]["config"]["A"], 3);
}

/// With many threads on few cores, some were still starting when the executor forked, and the fork hung on their locks.
#[test]
#[ignore = "needs the libraries of AddressSanitizer and UBSan"]
fn threads_that_are_still_starting_do_not_hang_a_configuration() {
    let scratch = Scratch::new();
    scratch.write("p.toml", timed_problem("[0, 1, 2, 3, 4, 5, 6, 7]"));
    scratch.write("k.c", "float k(int* out) { volatile int stray = out[A > 0]; out[0] = 1; return 9 - A; }");
    let mut command = scratch.command("tune p.toml --sanitize --json");
    let ran = Ran::from(command.env("RAYON_NUM_THREADS", "32").output().unwrap()).exits(0);
    assert_eq!(ran.stderr.matches("the sanitizer reports").count(), 7, "{}", ran.stderr);
    assert_eq!(ran.json()[0]["winner"]["config"]["A"], 0);
}

mod gpu {
    use super::*;

    /// `A=1` leaves out the barrier, which the threads of one warp get away with. `A=2` reads past its input.
    const RACY: &str = "__global__ void k(int* out, const int* in) {
        __shared__ volatile int exchanged[32];
        for (int round = 0; round < (A ? 300 - 100 * A : 400); round++) {
            exchanged[threadIdx.x] = in[threadIdx.x];
            if (A != 1) __syncthreads();
            out[threadIdx.x] = exchanged[31 - threadIdx.x];
            if (A != 1) __syncthreads();
        }
        if (A == 2) exchanged[threadIdx.x] = ((const volatile int*)in)[threadIdx.x + 2];
    }";

    #[test]
    #[ignore = "needs a GPU and compute-sanitizer"]
    fn faster_kernels_with_a_race_or_a_stray_read_are_passed_over() {
        let scratch = Scratch::new();
        scratch.write("k.cu", RACY);
        scratch.write(
            "p.toml",
            "size = { n = 32 }\nparameters = { A = [0, 1, 2], block_size_x = [32] }\n[arguments]\n\
             out = { type = 'int', length = 'n', expect = '32 - i' }\nin = { type = 'int', length = 33, fill = 'i + 1' }\n\
             [kernel]\nname = 'k'\nsource = 'k.cu'\n",
        );
        let unsanitized = tune(&scratch, "-o plain");
        assert_eq!(unsanitized["statuses"]["ok"], 3);
        assert_ne!(unsanitized["winner"]["config"]["A"], 0);
        let ran = scratch
            .run("tune p.toml --sanitize --json")
            .exits(0)
            .says("Race reported")
            .says("Invalid __global__ read");
        println!("{}", ran.stderr);
        assert_eq!(ran.json()[0]["winner"]["config"]["A"], 0);
    }
}
