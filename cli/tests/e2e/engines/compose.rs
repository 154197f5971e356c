//! Both images and the Compose stack, on the images from `.ci/images`.

use std::process::Command;

use serde_json::json;
use tunefleet_shared::wire::JobId;

use super::*;
use crate::fleet::test_fleet::*;

/// Removed, with its volumes, when it is dropped.
struct Stack {
    project: String,
    port: u16,
}

fn docker(line: &str) -> String {
    Ran::from(Command::new("docker").args(line.split(' ')).output().unwrap()).exits(0).stdout
}

impl Stack {
    fn compose(&self, line: &str) -> Command {
        let mut command = Command::new("docker-compose");
        command.args(["-p", &self.project, "-f"]).arg(checkout("docker/compose.yaml")).args(line.split(' '));
        for part in ["postgres", "s3", "coordinator", "worker"] {
            command.env(format!("{}_IMAGE", part.to_uppercase()), format!("tunefleet-test-{part}"));
        }
        command.envs([
            ("POSTGRES_PASSWORD", "it's a /secret@"),
            ("S3_PASSWORD", "another secret"),
            ("TUNEFLEET_TOKEN", TOKEN),
        ]);
        command.env("TUNEFLEET_LEASE", "4s").env("PUBLISH", format!("127.0.0.1:{}", self.port));
        command
    }

    fn run(&self, line: &str) -> String {
        Ran::from(self.compose(line).output().unwrap()).exits(0).stdout
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if std::thread::panicking() {
            drop(self.compose("logs --tail 15").status());
        }
        drop(self.compose("down --volumes --timeout 1").output());
    }
}

#[tokio::test]
#[ignore = "needs Docker, docker-compose and the images of .ci/images"]
async fn the_stack_finishes_a_job_while_one_worker_is_killed_and_another_is_cut_off() {
    let fleet = TestFleet::new(Storage::Embedded);
    std::fs::create_dir_all(fleet.scratch.path("context/dist")).unwrap();
    std::fs::copy(env!("CARGO_BIN_EXE_tunefleet"), fleet.scratch.path("context/dist/tunefleet")).unwrap();
    for image in ["coordinator", "worker"] {
        let line = format!(
            "build --network host --build-arg BASE=tunefleet-test-base -t tunefleet-test-{image} context -f"
        );
        let mut build = Command::new("docker");
        build.args(line.split(' ')).arg(checkout(&format!("docker/{image}.Dockerfile")));
        // The job is in C, and the other compilers would take as long again to install.
        build.args(["--build-arg", "COMPILERS=gcc libc6-dev"]);
        Ran::from(build.current_dir(fleet.scratch.path("")).output().unwrap()).exits(0);
        assert_eq!(
            docker(&format!("run --rm --network none --entrypoint id tunefleet-test-{image} -u")),
            "10001\n"
        );
    }
    let kernels = format!(
        "run --rm --network none -v {}:/kernels:ro tunefleet-test-worker",
        checkout("kernels").display()
    );
    assert!(
        docker(&format!("{kernels} check --json /kernels/block_reduce/block_reduce_cuda.toml"))
            .contains("\"compiles\": true")
    );

    let stack = Stack { project: fleet.name.clone(), port: fleet.port };
    for secret in ["POSTGRES_PASSWORD", "S3_PASSWORD", "TUNEFLEET_TOKEN"] {
        Ran::from(stack.compose("config").env_remove(secret).output().unwrap()).exits(1).says("choose");
    }
    assert!(stack.run("--profile gpu config").contains("driver: nvidia"));
    stack.run("up --detach --no-build --scale worker=2");
    fleet.devices_join(2).await;
    write_sleeper(&fleet.scratch, ".");
    let job = JobId(fleet.run("submit p.toml -s exhaustive -i 20").exits(0).stdout.trim().parse().unwrap());
    let both_work = async || {
        let has_begun = fleet.client.job(job).await.ok()?.studies.first()?.tally.ok >= 4;
        (has_begun && fleet.client.devices().await.ok()?.iter().all(|device| device.job.is_some()))
            .then_some(())
    };
    eventually("both workers to work", both_work).await;

    let workers = stack.run("ps -q worker");
    let (killed, cut_off) = workers.trim().split_once('\n').unwrap();
    docker(&format!("kill {killed}"));
    docker(&format!("network disconnect {}_fleet {cut_off}", stack.project));
    fleet.devices_join(0).await;
    assert!(fleet.client.job(job).await.unwrap().studies[0].tally.ok < 40);
    docker(&format!("network connect {}_fleet {cut_off}", stack.project));
    fleet.finished(job).await;
    fleet.run("results -o r.csv").exits(0);
    assert_nothing_is_lost(&read_csv(fleet.scratch.path("r.csv")));
    fleet.run("pull -o wisdom").exits(0);
    assert_eq!(fleet.scratch.records("wisdom/p.wisdom")[0]["config"], json!([7]));
}
