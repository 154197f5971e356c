//! Stand-ins for drivers, which answer as their makers document.

use super::*;

#[test]
fn the_toolkits_stub_does_not_hide_the_driver() {
    let site = Site::with_nvidia_driver();
    site.install("cuda.c", "stubs/libcuda.so", &["-DSTUB"]);
    assert_eq!(site.run("devices --json", &[]).exits(0).json()[0]["name"], "Fake GPU");
    site.install("cuda.c", "libcuda.so", &["-DSTUB"]);
    site.run("devices", &[]).exits(0).says("take its folder `stubs` off LD_LIBRARY_PATH");
}

#[test]
fn a_mig_instance_has_its_own_uuid_and_is_watched_through_its_card() {
    let site = Site::with_nvidia_driver();
    let mig = [("CUDA_FAKE_NAME", "NVIDIA A100 MIG 1g.5gb"), ("CUDA_FAKE_MIG", "1")];
    assert_eq!(
        site.run("devices --json", &mig).json()[0]["uuid"],
        "MIG-11111111-1111-1111-1111-111111111111"
    );
    assert!(site.finding(&mig, "it is a MIG instance").starts_with("warning"));
    assert!(site.finding(&mig, "throttled (HW_THERMAL_SLOWDOWN)").starts_with("warning"));
}

#[test]
fn compute_modes_mps_and_other_processes_are_found_on_an_old_driver() {
    let site = Site::with_nvidia_driver();
    let quiet = site.run("doctor", &[]).stdout;
    site.scratch.write("mps/control", "");
    for (variable, words, severity) in [
        (("CUDA_FAKE_MODE", "3"), "EXCLUSIVE_PROCESS", "warning"),
        (("CUDA_FAKE_MODE", "2"), "PROHIBITED", "error"),
        (("CUDA_MPS_PIPE_DIRECTORY", "mps"), "MPS is running", "warning"),
        (("CUDA_FAKE_PROCESSES", "1"), "another process", "warning"),
    ] {
        assert!(!quiet.contains(words), "{quiet}");
        assert!(site.finding(&[variable], words).starts_with(severity));
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn a_toolkit_that_does_not_fit_the_card_or_the_driver_is_named() {
    let site = Site::with_nvidia_driver();
    let v100 = [("CUDA_FAKE_CAPABILITY", "70")];
    let misfit = "NVRTC 13.0 cannot compile for compute capability 7.0";
    assert!(site.finding(&v100, misfit).ends_with("CUDA 12 serves 5.0 and later"));
    site.scratch.write("p.toml", CUDA_PROBLEM);
    site.scratch.write("k.cu", "__global__ void k() {}");
    site.run("tune p.toml", &v100).exits(1).says(misfit);
    assert!(site.finding(&[("CUDA_FAKE_VERSION", "12080")], "cannot load its code").starts_with("error"));
}

#[test]
#[ignore = "needs OpenCL"]
fn amds_boards_and_a_nodes_cards_are_told_apart_and_binaries_keep_their_options() {
    let site = Site::new();
    let loader = format!("/usr/lib/{}-linux-gnu/libOpenCL.so.1", std::env::consts::ARCH);
    let flags = [&format!("-DREAL_LOADER=\"{loader}\""), "-Wl,--no-as-needed", &loader];
    site.install("opencl.c", "opencl.so", &flags);
    let device = |board, card| {
        let variables = [("OCL_FAKE_BOARD", board), ("ZE_AFFINITY_MASK", card)];
        site.run("devices --json", &variables).json()[0].clone()
    };
    let [first, second] = [device("MI210", "0"), device("MI250X", "1")];
    assert!(first["name"].as_str().unwrap().starts_with("gfx90a:sramecc+:xnack- (MI210, "), "{first}");
    assert!(first["name"] != second["name"] && first["uuid"] != second["uuid"]);

    site.scratch.run("init --language opencl").exits(0);
    let log = site.scratch.path("log");
    site.run("run vector_add_opencl.toml", &[("OCL_FAKE_LOG", log.to_str().unwrap())]).exits(0);
    let log = site.scratch.read("log");
    assert!(log.lines().count() >= 2 && log.lines().all(|options| options.starts_with("-I .")), "{log}");
    site.run("run vector_add_opencl.toml", &[("OCL_FAKE_EXCLUSIVE", "1")])
        .exits(1)
        .says("EXCLUSIVE_PROCESS mode must be set to DEFAULT");
}
