//! Hangs, damage and files that are not what they seem. `cases` has more of these kinds.

use std::process::Command;

use serde_json::json;
use tunefleet_shared::Digest;

use crate::fleet::test_fleet::*;
use crate::host::{DOUBLING, problem};
use crate::support::*;

#[test]
fn a_compiler_that_hangs_is_cut_off_and_one_that_leaves_a_daemon_is_not_waited_for() {
    let scratch = Scratch::new();
    let wrapper = "#!/bin/sh\ncase \"$*\" in *-DHANGS=1*) sleep 600;; *-DHANGS=*) sleep 600 & ;; esac\nexec cc \"$@\"\n";
    let folder = tempfile::tempdir().unwrap();
    let compiler = folder.path().join("wrapper");
    std::fs::write(&compiler, wrapper).unwrap();
    assert!(Command::new("chmod").arg("+x").arg(&compiler).status().unwrap().success());
    let settings = format!("compiler = '{}'\nflags = ['-DHANGS={{A}}']", compiler.display());
    scratch.write(
        "p.toml",
        problem("{ values = [0, 1], macro = true }", "")
            .replace("[arguments]", &format!("{settings}\n[arguments]")),
    );
    scratch.write("k.c", DOUBLING);
    scratch.run("tune p.toml --results r.csv").exits(0);
    let rows = read_csv(scratch.path("r.csv"));
    let hung = rows.iter().find(|row| row["A"] == "1").unwrap();
    assert!(hung["reason"].starts_with("the compiler gave no answer"), "{hung:?}");
}

#[test]
fn lines_of_wisdom_that_are_not_utf8_keep_their_bytes() {
    let scratch = Scratch::new();
    scratch.recording("k.csv", [3, 1], bowl((1, 0)));
    let comment = b"# r\xe9gl\xe9 \xe0 la main\n";
    scratch.write("k.wisdom", comment);
    scratch.run("tune --replay k.csv").exits(0);
    let written = std::fs::read(scratch.path("k.wisdom")).unwrap();
    assert!(written.windows(comment.len()).any(|part| part == comment));
    scratch.write("k.csv", b"A,time_ms\n\xe9,1\n");
    scratch.run("tune --replay k.csv").exits(2).says("line 2").says("not UTF-8");
}

#[test]
fn no_output_replaces_an_input_under_any_name() {
    let scratch = Scratch::new();
    scratch.write("k.json", capture("k", 1, [3, 1]).to_string());
    scratch.recording("k.csv", [3, 1], bowl((1, 0)));
    scratch.recording("prior.csv", [3, 1], bowl((1, 0)));
    std::os::unix::fs::symlink("k.csv", scratch.path("link.csv")).unwrap();
    for output in ["./k.json", "link.csv", "prior.csv"] {
        let line = format!("tune k.json --replay k.csv --prior prior.csv --results {output}");
        scratch.run(&line).exits(2).says("would replace the input");
    }
    scratch.write("p.toml", problem("[0]", ""));
    scratch.write("k.c", DOUBLING);
    scratch.run("run p.toml --save .").exits(0);
    let reading = "size = 64\n[arguments]\nin = { type = 'int', length = 64 }
        out = { type = 'int', file = 'out.npy', output = true }\n[kernel]\nname = 'k'\nsource = 'k.c'";
    scratch.write("again.toml", reading);
    scratch.run("run again.toml --save .").exits(2).says("would replace the input");
}

#[test]
fn a_misspelled_or_misshapen_t1_setting_is_refused_and_an_extension_is_named() {
    let scratch = Scratch::new();
    let check = |kernel: serde_json::Value| {
        let space = json!({"TuningParameters": [{"Name": "a", "Values": "[1, 2]", "Default": 3}]});
        let mut specification =
            json!({"Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu", "LocalSize": {"X": 1}});
        specification.as_object_mut().unwrap().extend(kernel.as_object().unwrap().clone());
        scratch.write(
            "t.json",
            json!({"ConfigurationSpace": space, "KernelSpecification": specification}).to_string(),
        );
        scratch.run("run t.json --show-source")
    };
    scratch.write("k.cu", "__global__ void k() {}");
    check(json!({"Misc": 1})).exits(0).says("`Misc` is not read").says("its default, 3, is not among");
    check(json!({"CompilerOptions": "-O3"})).exits(2).says("`CompilerOptions` must be a list");
    check(json!({"GlobalSize": [8]})).exits(2).says("`GlobalSize` needs an object");
    check(json!({"GlobalSize": {"x": 8}})).exits(2).says("did you mean `X`");
    check(json!({"Arguments": [{"MemoryType": "Vectr"}]})).exits(2).says("did you mean `Vector`");
}

#[test]
fn a_restriction_that_would_take_minutes_to_count_names_the_limit() {
    let scratch = Scratch::new();
    let restriction = "any(p * q == 7 * j + 1 for j in range(20000))";
    let parameters = "[parameters]\np = 'range(1000)'\nq = 'range(1000)'";
    scratch.write(
        "p.toml",
        format!(
            "size = 1\nrestrictions = ['{restriction}']\n{parameters}\n[kernel]\nname = 'k'\nsource = 'k.c'"
        ),
    );
    scratch.write("k.c", "void k() {}");
    scratch.run("check --no-compile p.toml").exits(2).says("operations; shorten restriction 1");
}

crate::fleet::on_both![damaged_objects_are_replaced_by_whoever_has_the_original];

async fn damaged_objects_are_replaced_by_whoever_has_the_original(storage: Storage) {
    let fleet = TestFleet::serving(storage, "--allow-replay").await;
    let mut capture = capture("k", 1, [3, 1]);
    capture["arguments"] = json!([fleet.scratch.array("float*", b"data", None)]);
    fleet.scratch.write("k.json", capture.to_string());
    fleet.scratch.recording("k.csv", [3, 1], bowl((1, 0)));
    let data = format!("blobs/{}", Digest::of_bytes(b"data"));
    fleet.put_object(&data, "rust").await;
    let _worker = fleet.work("--replay k.csv");
    fleet.run("submit k.json --wait").exits(0);
    assert_eq!(fleet.object(&data).await.unwrap(), "data");

    let wisdom = fleet.object("latest/k.wisdom").await.unwrap();
    let released = format!("wisdom/{}", Digest::of_bytes(wisdom.as_bytes()));
    fleet.put_object(&released, "rust").await;
    fleet.run("pull -o w").exits(0);
    assert_eq!(
        [fleet.scratch.read("w/k.wisdom"), fleet.object(&released).await.unwrap()],
        [wisdom.as_str(); 2]
    );
}

#[tokio::test]
async fn a_restarted_coordinator_removes_the_upload_that_it_was_writing() {
    let mut fleet = TestFleet::new(Storage::Embedded);
    let names = [format!("{}#1", Digest::of_bytes(b"data")), "notes#1".into()]
        .map(|name| format!("state/store/blobs/{name}"));
    names.iter().for_each(|name| fleet.scratch.write(name, "half"));
    fleet.start("").await;
    assert_eq!(names.map(|name| fleet.scratch.path(&name).exists()), [false, true]);
}

#[tokio::test]
async fn a_download_that_never_ends_does_not_stall_a_workers_other_device() {
    let fleet = TestFleet::serving(Storage::Embedded, "--allow-replay").await;
    fleet.scratch.recording("k.csv", [3, 1], bowl((1, 0)));
    let mut stuck = capture("stuck", 1, [3, 1]);
    stuck["arguments"] = json!([fleet.scratch.array("float*", b"data", None)]);
    fleet.scratch.write("stuck.json", stuck.to_string());
    fleet.run("submit stuck.json --device First").exits(0);
    // A link to itself can be neither read nor taken for missing, so the download is tried again and again.
    let blob = fleet.scratch.path(&format!("state/store/blobs/{}", Digest::of_bytes(b"data")));
    std::fs::remove_file(&blob).and_then(|()| std::os::unix::fs::symlink(&blob, &blob)).unwrap();
    let _worker = fleet.work("--replay First=k.csv --replay Second=k.csv");
    eventually("the failing download", async || {
        fleet.scratch.read("log").contains("trying again").then_some(())
    })
    .await;
    assert_eq!(fleet.finished(fleet.submit("k", 3, "--device Second")).await.studies[0].tally.ok, 3);
}

#[tokio::test]
#[ignore = "needs PostgreSQL and an S3 server"]
async fn an_error_of_the_store_is_one_line() {
    let fleet = TestFleet::new(Storage::shared_services());
    let refused = fleet
        .run("serve --listen 127.0.0.1:0 --state state --store s3://absent-bucket")
        .exits(1)
        .says("NoSuchBucket");
    assert!(refused.stderr.lines().count() == 1 && !refused.stderr.contains('<'), "{}", refused.stderr);
}

#[test]
#[ignore = "needs Kernel Tuner"]
fn kernel_tuner_simulates_from_our_cache_file_whatever_its_values() {
    let scratch = Scratch::new();
    scratch.write("k_1.csv", "a,b,time_ms\n1e-5,true,2\n0.5,true,3\n1e-5,false,1\n0.5,false,4\n");
    scratch.run("tune --replay k_1.csv --results k.cache.json").exits(0);
    let script = "import kernel_tuner
results, _ = kernel_tuner.tune_kernel('k', '__global__ void k() {}', 1, [], {'a': [1e-5, 0.5], 'b': [True, False]},
    cache='k.cache.json', simulation_mode=True, quiet=True)
print(sorted(result['time'] for result in results))";
    let mut python = Command::new("python3");
    let ran = Ran::from(python.args(["-c", script]).current_dir(scratch.path("")).output().unwrap());
    assert_eq!(ran.exits(0).stdout, "[1.0, 2.0, 3.0, 4.0]\n");
}
