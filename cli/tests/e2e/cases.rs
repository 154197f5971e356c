//! The small inputs under `cli/tests/cases`. The `check.sh` of each states its right result, and exits with 0 only then.

use std::process::Command;

use crate::ports::reserve_port;
use crate::support::*;

/// A case that waits this long for a command takes it to hang. It is far above what a busy machine needs.
const HANG_SECONDS: u32 = 180;

fn check(test: &str) {
    let cases = located("TUNEFLEET_TEST_CASES", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases"));
    let mut script = Command::new("bash");
    script.arg(cases.join(test.replace('_', "-")).join("check.sh"));
    for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("TUNEFLEET_")) {
        script.env_remove(name);
    }
    let scratch = Scratch::new();
    script.env("TUNEFLEET", scratch.command("").get_program()).env("PORT", reserve_port().to_string());
    script.env("HANG_SECONDS", HANG_SECONDS.to_string());
    Ran::from(script.output().unwrap()).exits(0);
}

macro_rules! cases {
    ($($(#[$needs:meta])* $name:ident,)*) => {$(
        #[test]
        $(#[$needs])*
        fn $name() {
            super::check(stringify!($name));
        }
    )*};
}

mod anywhere {
    cases! {
        altered_problem_blob,
        bool_in_flag,
        #[ignore = "needs a C++ compiler"]
        cpp_statics_shared,
        data_changed_during_tune,
        #[ignore = "needs the right to mount a file system"]
        full_tmp_stored_as_failure,
        in_on_text_parameter,
        missing_source_falls_back,
        param_in_flag_and_source,
        #[ignore = "needs OpenMP"]
        process_state_leaks,
        restriction_errors_silent,
        settings_beat_flags,
        stale_cpath_header,
        stale_missing_compiler,
        stale_relative_timeout,
        tuned_include_folder,
        u64_expect,
        unchecked_second_output,
        verify_skips_with_groups,
        wide_tolerance_one_array,
        worker_keeps_old_binaries,
        angle_include_shadowed,
        complex_types,
        #[ignore = "needs NVRTC"]
        infinity_macro,
        #[ignore = "needs NVRTC"]
        moved_capture_absolute_include,
        null_pointer_host,
        #[ignore = "needs OpenCL"]
        opencl_image,
        oversized_blocks,
        size_over_2_32,
        struct_by_value,
        #[ignore = "needs OpenCL"]
        t1_size_and_reference,
        tuned_precision,
        cache_no_device_name,
        #[ignore = "needs libfaketime"]
        clock_step_back_stalls,
        csv_hash_value,
        csv_thousands_in_time,
        damaged_db_hangs,
        damaged_problem_blob_tune,
        damaged_state,
        fork_then_crash,
        #[ignore = "needs the right to mount a file system"]
        full_state_disk_hangs,
        latin1_source,
        merge_dates_as_text,
        results_overwrites_input,
        schedule_dot_names,
        sigkill_leaks_temp,
        slow_restrictions,
        stdout_full_exit_0,
        t1_conditions_ignored,
        unroll_memory_abort,
        untuned_device,
    }
}

mod gpu {
    cases! {
        #[ignore = "needs a GPU"]
        constant_in_namespace,
        #[ignore = "needs a GPU"]
        device_counter,
        #[ignore = "needs a GPU"]
        wrong_argument_type,
        #[ignore = "needs an H100"]
        big_shared_memory,
        #[ignore = "needs an H100"]
        cluster_16,
        #[ignore = "needs a GPU"]
        cooperative_launch,
        #[ignore = "needs a GPU and cuRAND"]
        curand_example,
        #[ignore = "needs a GPU and the whole toolkit"]
        dynamic_parallelism,
        #[ignore = "needs a GPU"]
        fp8_types,
        #[ignore = "needs a GPU"]
        texture,
    }
}
