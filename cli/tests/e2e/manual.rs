//! The manual: its commands run as written, and its links lead somewhere.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use regex::Regex;

use crate::ports::reserve_port;
use crate::support::*;

/// A page whose commands take this long is taken to hang.
const PAGE_SECONDS: &str = "900";

/// Runs a page's shell blocks in order, in one shell, and returns the folder that they ran in. A comment before a block
/// can name a file that it is the text of, or say what it needs that a test lacks.
fn follow(page: &str) -> (Scratch, Ran) {
    let scratch = Scratch::new();
    std::os::unix::fs::symlink(checkout("kernels"), scratch.path("kernels")).unwrap();
    let block = Regex::new(r"(?ms)^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```").unwrap();
    let mut script = String::from("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n");
    for found in block.captures_iter(&std::fs::read_to_string(checkout(page)).unwrap()) {
        match (found.get(1).map(|comment| comment.as_str()), &found[2]) {
            (Some(comment), _) if comment.starts_with("file: ") => {
                scratch.write(&comment["file: ".len()..], &found[3])
            }
            (None, "sh") => script += &found[3],
            _ => {}
        }
    }
    // The program is built already, and these tests must not start themselves.
    let script = script.replace("cargo run --release --", "tunefleet").replace("cargo test", "true");
    let program = scratch.command("");
    let folder = Path::new(program.get_program()).parent().unwrap();
    let address = format!("127.0.0.1:{}", reserve_port());
    let mut shell = Command::new("timeout");
    shell
        .args([PAGE_SECONDS, "bash", "-ec", &script.replace("127.0.0.1:8470", &address)])
        .current_dir(scratch.path(""));
    for (name, value) in program.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    shell
        .env("PATH", format!("{}:{}", folder.display(), std::env::var("PATH").unwrap()))
        .env("TUNEFLEET_LISTEN", address);
    let ran = Ran::from(shell.output().unwrap()).exits(0);
    (scratch, ran)
}

#[test]
fn the_readme_tunes_its_first_kernel() {
    assert_eq!(follow("README.md").0.records("wisdom/matmul_c.wisdom")[0]["verified"], true);
}

#[test]
fn the_first_tutorial_finds_the_fault_and_then_a_verified_winner() {
    let (scratch, ran) = follow("docs/tutorials/first-kernel.md");
    ran.says("wrong_output");
    assert_eq!(scratch.records("wisdom/transpose.wisdom")[0]["verified"], true);
}

#[test]
fn the_application_tutorial_passes_one_gate_and_fails_another() {
    let (scratch, ran) = follow("docs/tutorials/application.md");
    ran.says("% slower");
    assert_eq!(scratch.records("wisdom/vector_add_float.wisdom").len(), 1);
}

#[test]
fn the_cluster_tutorial_tunes_three_kinds_of_gpu() {
    let (scratch, _) = follow("docs/tutorials/cluster.md");
    assert_eq!(scratch.records("wisdom/vector_add_float.wisdom").len(), 3);
}

fn pages_under(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| pages_under(entry.unwrap().path())).collect(),
        Err(_) => Vec::from_iter(path.extension().is_some_and(|extension| extension == "md").then_some(path)),
    }
}

/// The names by which links can point at a page's headings.
fn anchors(page: &Path) -> HashSet<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|letter| letter.is_alphanumeric() || "-_".contains(*letter)).collect()
    };
    std::fs::read_to_string(page).unwrap().lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let mut broken = Vec::new();
    for page in ["README.md", "docs", "kernels", "configs"].into_iter().map(checkout).flat_map(pages_under) {
        for found in link.captures_iter(&std::fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            if !target.exists()
                || found.get(2).is_some_and(|heading| !anchors(&target).contains(heading.as_str()))
            {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
