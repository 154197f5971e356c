//! Presentation. Results go to standard output, and all else to standard error.

pub(crate) mod changes;
pub(crate) mod progress;
pub(crate) mod summary;
pub(crate) mod timings;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;

use comfy_table::{Table, presets};
use serde::Serialize;
use tunefleet_shared::wire::{Finding, StudyStatus};

static OUTPUT_FAILURE: OnceLock<io::Error> = OnceLock::new();

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub json: bool,
}

impl Output {
    /// A reader that has closed the pipe is no error.
    pub(crate) fn print(self, document: &impl Serialize, text: impl FnOnce() -> String) {
        let text = if self.json {
            serde_json::to_string_pretty(document).unwrap_or_default()
        } else {
            plain(&text())
        };
        if !text.is_empty()
            && let Err(error) = writeln!(io::stdout(), "{text}")
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            OUTPUT_FAILURE.get_or_init(|| error);
        }
    }
}

/// Why a result could not be printed, if one could not. The command still does its work, and then fails.
pub(crate) fn output_failure() -> Option<&'static io::Error> {
    OUTPUT_FAILURE.get()
}

pub(crate) fn finding_text(host: &str, finding: &Finding) -> String {
    format!("{} on {host}: {finding}", finding.severity)
}

pub(crate) fn say(message: impl Display) {
    let _ = writeln!(io::stderr(), "{}", plain(&message.to_string()));
}

pub(crate) fn warn(message: impl Display) {
    say(format_args!("warning: {message}"));
}

/// Keeps keys and logs from sending commands to the terminal.
fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// Without rows there is no table.
pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header).add_rows(rows);
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    if table.is_empty() { String::new() } else { table.trim_fmt() }
}

pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// Such as `sgemm 512x512 on NVIDIA A100`.
pub(crate) fn title(study: &StudyStatus) -> String {
    format!("{} {} on {}", study.key, study.problem_size, study.device)
}

/// Such as `GFLOP/s 412.3, GB/s 90.12`.
pub(crate) fn metrics_text<'a>(metrics: impl Iterator<Item = (&'a str, Option<f64>)>) -> Option<String> {
    let show = |name: &str, value: f64| {
        format!("{name} {value:.*}", (3.0 - value.abs().log10().floor()).clamp(0.0, 9.0) as usize)
    };
    let all: Vec<_> = metrics.filter_map(|(name, value)| Some(show(name, value?))).collect();
    (!all.is_empty()).then(|| all.join(", "))
}
