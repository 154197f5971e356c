//! The environment variables that compilers and kernels get.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;
use crate::fleet::test_fleet::*;
use crate::host::problem;

/// Its `cc` needs a variable, as Cray's does, and fails if it can see a secret.
fn write_site(scratch: &Scratch) -> String {
    let path = std::env::var("PATH").unwrap();
    let wrapper = format!(
        "#!/bin/sh\n[ -z \"$SITE_TOKEN\" ] || exit 1\n[ \"$1\" = --version ] || : \"${{SITE_TARGET:?load PrgEnv}}\"\nPATH='{path}' exec cc \"$@\"\n"
    );
    scratch.write("bin/cc", wrapper);
    std::fs::set_permissions(scratch.path("bin/cc"), std::fs::Permissions::from_mode(0o755)).unwrap();
    scratch.write("p.toml", problem("[0, 1]", ""));
    scratch.write(
        "k.c",
        "#include <stdlib.h>\n#include <unistd.h>\nvoid k(int* in, int* out) {
            if (A != atoi(getenv(\"SITE_TARGET\"))) usleep(20000);
            for (int i = 0; i < 64; i++) out[i] = 2 * in[i];
        }",
    );
    format!("{}:{path}", scratch.path("bin").display())
}

#[test]
fn tune_passes_all_but_secrets_and_measures_again_when_the_kernel_would_see_another_value() {
    let scratch = Scratch::new();
    let path = write_site(&scratch);
    for target in [1, 0] {
        let mut command = scratch.command("tune p.toml --json");
        command.env("PATH", &path).env("SITE_TARGET", target.to_string()).env("SITE_TOKEN", "hush");
        let study = &Ran::from(command.output().unwrap()).exits(0).json()[0];
        assert_eq!((&study["winner"]["config"]["A"], &study["reused"]), (&json!(target), &json!(0)));
    }
}

#[tokio::test]
async fn status_shows_what_a_worker_lacks_and_pass_env_mends_it() {
    let mut fleet = TestFleet::serving(Storage::Embedded, "").await;
    let path = write_site(&fleet.scratch);
    fleet.variables.extend([
        ("PATH", path.into()),
        ("SITE_TARGET", "1".into()),
        ("SITE_TOKEN", "hush".into()),
    ]);
    let worker = fleet.work("--allow-host-code --device host-");
    fleet.devices_join(1).await;
    fleet.run("devices").exits(0).says("`cc` cannot build").says("--pass-env");
    let job = fleet.run("submit p.toml").exits(0).stdout;
    assert!(fleet.run(&format!("status {job}")).stdout.contains("load PrgEnv"));
    worker.signal(rustix::process::Signal::TERM);
    fleet.devices_join(0).await;
    fleet.run(&format!("cancel {job}"));

    let _worker = fleet.work("--allow-host-code --device host- --pass-env SITE_* --compilers 1");
    let status = fleet.run("submit p.toml --remeasure --wait --json").exits(0).json();
    assert_eq!(status["studies"][0]["winner"]["config"]["A"], 1);
}
