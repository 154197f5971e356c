//! `tunefleet doctor` on folders, servers and tokens.

use super::*;
use crate::fleet::test_fleet::*;
use crate::ports::reserve_port;

#[test]
fn a_sound_machine_passes_and_an_unusable_folder_does_not() {
    let site = Site::new();
    let findings = site.run("doctor --json", &[]).exits(0).json();
    assert!(finding(&findings, "host, ").starts_with("ok"));
    assert!(!site.scratch.path("home").exists());
    site.scratch.write("file", "");
    let findings = site.run("doctor --json --state file/state", &[]).exits(1).json();
    assert!(finding(&findings, "cannot write to file/state").ends_with("--state"));
    assert!(site.finding(&[("TMPDIR", "absent")], "absent does not exist").starts_with("error"));
    assert!(site.finding(&[("PATH", "")], "no C, C++ or Fortran compiler").contains("load its module"));
}

#[tokio::test]
async fn the_server_the_token_and_a_proxy_are_examined() {
    let fleet = TestFleet::serving(Storage::Embedded, "").await;
    fleet.scratch.write("token", fleet.run("token create nodes --role work").exits(0).stdout);
    let findings = fleet.run("doctor --json --token-file token").exits(0).json();
    assert!(finding(&findings, "nodes (token 2) has the role `work`").starts_with("ok"));
    fleet.scratch.write("token", "wrong");
    assert!(
        finding(&fleet.run("doctor --json --token-file token").exits(1).json(), "revoked")
            .starts_with("error")
    );

    let closed = format!("http://127.0.0.1:{}", reserve_port());
    let mut doctor = fleet.command(&format!("doctor --json --server http://127.0.0.2:{}", fleet.port));
    let findings = Ran::from(doctor.env("HTTP_PROXY", closed).output().unwrap()).exits(1).json();
    assert!(finding(&findings, "the proxy in HTTP_PROXY").ends_with("add 127.0.0.2 to NO_PROXY"));
    assert!(finding(&findings, "cannot reach the coordinator").starts_with("error"));
}
