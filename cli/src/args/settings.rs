//! The settings file. Its entries become the defaults of the options of the same name, so a
//! flag beats the environment, and the environment beats the file.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches};
use toml::{Table, Value};
use tunefleet_coordinator::Pool;

use super::Cli;

/// Options that decide the same thing, although they may be given together. If the user gives one of a group,
/// the file's entries for the others would overrule it or be overruled unseen.
const RIVALS: [&[&str]; 4] = [
    &["conflict", "combine", "force"],
    &["no-verify", "atol"],
    &["no-verify", "rtol"],
    &["no-verify", "arg"],
];

/// Ends the process on bad usage, as clap does.
pub(crate) fn parse(words: &[OsString]) -> anyhow::Result<Cli> {
    let mut command = super::command();
    // Scripts search the help line by line, so it is wrapped only for a terminal.
    if !std::io::stdout().is_terminal() {
        command = command.term_width(0);
    }
    let mut pools = BTreeMap::new();
    if let Ok(first_look) = Cli::command().ignore_errors(true).try_get_matches_from(words)
        && let Some(path) = first_look.get_one::<PathBuf>("settings")
    {
        let overruled = overruled_options(&command, &first_look);
        (command, pools) =
            with_file(command, path, &overruled).with_context(|| path.display().to_string())?;
    }
    let mut cli = Cli::from_arg_matches(&command.get_matches_from(words))?;
    if let super::Command::Serve(serve) = &mut cli.command {
        serve.pools = pools;
    }
    Ok(cli)
}

/// The long names of the options that conflict with, or rival, one that the user has given.
fn overruled_options(command: &Command, matches: &ArgMatches) -> HashSet<String> {
    let is_given = |arg: &Arg| {
        let id = arg.get_id().as_str();
        matches.try_contains_id(id).unwrap_or(false)
            && matches.value_source(id) != Some(ValueSource::DefaultValue)
    };
    let excludes = |one: &Arg, other: &Arg| command.get_arg_conflicts_with(one).contains(&other);
    let are_rivals = |one: &Arg, other: &Arg| {
        let is_in = |group: &[&str], arg: &Arg| arg.get_long().is_some_and(|long| group.contains(&long));
        excludes(one, other)
            || excludes(other, one)
            || RIVALS.iter().any(|group| is_in(group, one) && is_in(group, other))
    };
    let is_overruled =
        |arg: &&Arg| command.get_arguments().any(|given| is_given(given) && are_rivals(arg, given));
    let own = command.get_arguments().filter(is_overruled).filter_map(Arg::get_long).map(String::from);
    let inner = matches
        .subcommand()
        .and_then(|(name, matches)| Some(overruled_options(command.find_subcommand(name)?, matches)));
    own.chain(inner.into_iter().flatten()).collect()
}

fn with_file(
    mut command: Command,
    path: &Path,
    overruled: &HashSet<String>,
) -> anyhow::Result<(Command, BTreeMap<String, Pool>)> {
    let text = tunefleet_shared::read_text(path, 1 << 20)?;
    // The parser's own message quotes the line, which may hold a password.
    let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
        let line = error
            .span()
            .map_or(0, |span| text[..text.floor_char_boundary(span.start)].matches('\n').count() + 1);
        anyhow::anyhow!("line {line}: {}", error.message())
    })?;
    let pools = take_pools(&mut table)?;
    let (sections, general): (Vec<_>, Vec<_>) = table.iter().partition(|(_, value)| value.is_table());
    for (name, value) in general {
        if !set_default(&mut command, name, value, overruled) {
            bail!("`{name}` is not an option of any command");
        }
    }
    for (section, entries) in sections {
        let subcommand =
            command.find_subcommand_mut(section).with_context(|| format!("[{section}] is not a command"))?;
        for (name, value) in entries.as_table().into_iter().flatten() {
            if !set_default(subcommand, name, value, overruled) {
                bail!("`{name}` cannot be set under [{section}]; see `tunefleet {section} --help`");
            }
        }
    }
    Ok((command, pools))
}

/// The tables under `[pools]`. Its other entries are options of the command `pools`.
fn take_pools(file: &mut Table) -> anyhow::Result<BTreeMap<String, Pool>> {
    let Some(Value::Table(section)) = file.get_mut("pools") else { return Ok(BTreeMap::new()) };
    let (pools, options): (Table, Table) =
        std::mem::take(section).into_iter().partition(|(_, value)| value.is_table());
    *section = options;
    let read = |(name, value): (String, Value)| {
        let pool = with_plain_keys(value, 2).try_into().map_err(|error: toml::de::Error| {
            anyhow::anyhow!("the pool `{name}`: {}", error.to_string().trim().replace('\n', " "))
        })?;
        Ok((name, pool))
    };
    pools.into_iter().map(read).collect()
}

/// Deeper keys, such as those of a pod template, are not ours to change.
fn with_plain_keys(value: Value, depth: usize) -> Value {
    match value {
        Value::Table(table) if depth > 0 => Value::Table(
            table.into_iter().map(|(key, value)| (plain(&key), with_plain_keys(value, depth - 1))).collect(),
        ),
        other => other,
    }
}

fn plain(name: &str) -> String {
    name.replace('_', "-").to_lowercase()
}

/// Returns whether the command, or any command under it, has that option.
fn set_default(command: &mut Command, name: &str, value: &Value, overruled: &HashSet<String>) -> bool {
    let mut is_known_below = false;
    for subcommand in command.get_subcommands_mut() {
        is_known_below |= set_default(subcommand, name, value, overruled);
    }
    let long = plain(name);
    let Some(id) =
        command.get_arguments().find(|arg| arg.get_long() == Some(&long)).map(|arg| arg.get_id().clone())
    else {
        return is_known_below;
    };
    if overruled.contains(&long) {
        return true;
    }
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let values: Vec<String> =
        value.as_array().map_or_else(|| vec![text(value)], |list| list.iter().map(text).collect());
    *command = std::mem::take(command).mut_arg(id, |arg| {
        // `--help` must not show a password from the file.
        let shows_default = arg.get_action().takes_values();
        arg.default_values(values).hide_default_value(shows_default)
    });
    true
}
