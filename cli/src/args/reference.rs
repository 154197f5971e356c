//! Tests that make the manual's command reference from the program, and check each command's example.

use std::collections::BTreeSet;
use std::path::Path;

use clap::{Arg, Command};

use super::usage::{USAGES, command};

const INTRODUCTION: &str = "# Commands

This page is made from the program, and each command's `--help` says the same. Results go to standard output, and progress
and warnings to standard error. The exit code is 0 on success, 1 when the work failed, 2 on bad usage or input, and 130
after Ctrl-C. `TUNEFLEET_LOG=info` logs more.

Every command takes these options:

";

/// The commands that do something themselves, each with its words.
fn leaves(parent: &Command, path: &str) -> Vec<(String, Command)> {
    let visible = parent.get_subcommands().filter(|child| !child.is_hide_set() && child.get_name() != "help");
    let of_child = |child: &Command| {
        let path = format!("{path} {}", child.get_name()).trim().to_owned();
        if child.has_subcommands() { leaves(child, &path) } else { vec![(path, child.clone())] }
    };
    visible.flat_map(of_child).collect()
}

fn row(argument: &Arg) -> String {
    let mut meaning = Vec::from_iter(argument.get_help().map(|help| help.to_string().replace('|', "\\|")));
    if argument.get_action().takes_values() {
        let values: Vec<_> =
            argument.get_possible_values().iter().map(|value| format!("`{}`", value.get_name())).collect();
        meaning.extend((!values.is_empty()).then(|| format!("One of {}", values.join(", "))));
        meaning.extend(
            argument.get_default_values().first().map(|value| format!("By default `{}`", value.display())),
        );
    }
    meaning.extend(argument.get_env().map(|variable| format!("Also set by `{}`", variable.display())));
    let short = argument.get_short().map(|letter| format!("`-{letter}`, ")).unwrap_or_default();
    format!("| {short}`{}` | {} |\n", argument.to_string().replace('|', "\\|"), meaning.join(". "))
}

fn table<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let is_listed = |argument: &&Arg| {
        !argument.is_hide_set() && !["help", "version"].contains(&argument.get_id().as_str())
    };
    let rows: String = arguments.filter(is_listed).map(row).collect();
    if rows.is_empty() { rows } else { format!("| option | meaning |\n|---|---|\n{rows}") }
}

/// A row that several commands share stands once, under the first of them.
fn page() -> String {
    let mut root = command();
    root.build();
    let mut page = format!("{INTRODUCTION}{}", table(root.get_arguments()));
    let is_common = |argument: &Arg| root.get_arguments().any(|common| common.get_id() == argument.get_id());
    let mut explained = BTreeSet::new();
    for (path, leaf) in leaves(&root, "") {
        let usage = USAGES
            .iter()
            .find(|usage| usage.command == path)
            .unwrap_or_else(|| panic!("`{path}` has no example"));
        page += &format!("\n## {path}\n\n{}. {}\n\n", leaf.get_about().unwrap(), usage.effect);
        page += &format!("```sh\ntunefleet {}\n```\n", usage.example);
        let own = leaf.get_arguments().filter(|argument| !is_common(argument) && !argument.is_hide_set());
        let (new, known): (Vec<_>, Vec<_>) =
            own.partition(|argument| argument.is_positional() || explained.insert(row(argument)));
        let options = table(new.into_iter());
        page += &if options.is_empty() { options } else { format!("\n{options}") };
        let names: Vec<_> =
            known.iter().filter_map(|argument| argument.get_long()).filter(|name| *name != "help").collect();
        if !names.is_empty() {
            page += &format!("\nAs above, it takes `--{}`.\n", names.join("`, `--"));
        }
    }
    page
}

#[test]
fn the_command_reference_is_current() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/commands.md");
    if std::env::var_os("TUNEFLEET_TEST_REWRITE").is_some() {
        std::fs::write(&path, page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page(), "run this test with TUNEFLEET_TEST_REWRITE=1");
}

#[test]
fn every_example_is_a_valid_use_of_its_command() {
    for usage in USAGES {
        assert!(usage.example.starts_with(usage.command), "{}", usage.example);
        let words = shlex::split(&format!("tunefleet {}", usage.example)).unwrap();
        command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{}: {error}", usage.example));
    }
    assert_eq!(leaves(&command(), "").len(), USAGES.len());
}
