//! Trials as CSV: a column per parameter, then `status`, `time_ms` and optional others.

use std::sync::LazyLock;

use csv::{ReaderBuilder, StringRecord, Trim};
use regex::Regex;

use super::{Contents, Subject};
use crate::text::require_utf8;
use crate::trial::{Failure, FailureKind, Millis, Outcome, Timing};
use crate::{Invalid, Value, invalid};

/// The columns that follow the parameters in a results file.
pub const COLUMNS: [&str; 9] =
    ["status", "time_ms", "samples", "verified", "simulated", "key", "problem_size", "device", "reason"];
/// How far down the header may be, under a title.
const MAX_TITLE_ROWS: usize = 50;
const FORMULA_STARTS: [char; 7] = ['=', '+', '-', '@', '\t', '\r', '\''];

/// Keeps a spreadsheet from taking text for a formula. Reading undoes it.
pub fn text_cell(text: &str) -> String {
    if text.starts_with(FORMULA_STARTS) { format!("'{text}") } else { text.to_owned() }
}

fn cell(row: &StringRecord, column: usize) -> &str {
    let text = row.get(column).unwrap_or_default();
    text.strip_prefix('\'').filter(|rest| rest.starts_with(FORMULA_STARTS)).unwrap_or(text)
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(Trim::All).delimiter(separator);
    // Flexible rows of text in memory cannot fail to parse.
    builder.from_reader(text.as_bytes()).into_records().flatten().filter(|row| !row.as_slice().is_empty())
}

/// The last column of this name: an earlier one is a parameter that happens to share it.
fn column(header: &StringRecord, name: &str) -> Option<usize> {
    (0..header.len()).rev().find(|&at| header[at].replace([' ', '-'], "_").eq_ignore_ascii_case(name))
}

pub(super) fn read(text: &str) -> Result<Contents, Invalid> {
    for separator in *b",;\t|" {
        let mut rows = rows(text, separator);
        let header =
            rows.by_ref().take(MAX_TITLE_ROWS).find(|row| row.len() > 1 && column(row, "time_ms").is_some());
        if let Some(header) = header {
            return read_rows(&header, rows.collect(), separator);
        }
    }
    invalid!(
        "no header with a `time_ms` column; a recording has a column per parameter, `status` and `time_ms`"
    )
}

fn line_of(row: &StringRecord) -> u64 {
    row.position().map_or(0, csv::Position::line)
}

/// A row that starts with `#` is a comment, unless it is a whole measurement. Then it may be one that was commented
/// out, or one whose first value starts with `#`.
fn is_comment(
    row: &StringRecord,
    header: &StringRecord,
    outcome_columns: [Option<usize>; 2],
) -> Result<bool, Invalid> {
    static DIRECTIVE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^#\s*(pragma|define|undef|include)\b").expect("a valid pattern"));
    let Some(rest) = row[0].strip_prefix('#') else { return Ok(false) };
    let [status, time] = outcome_columns.map(|column| column.map_or("", |at| cell(row, at)));
    let has_outcome = time.replace(',', ".").parse::<f64>().is_ok()
        || status.replace([' ', '-'], "_").parse::<FailureKind>().is_ok();
    if !has_outcome || row.len() > header.len() || !matches!(Value::parse(rest.trim()), Value::Text(_)) {
        return Ok(true);
    }
    if DIRECTIVE.is_match(&row[0]) {
        return Ok(false);
    }
    invalid!(
        "line {}: `{}` may be a value or start a comment; remove the row, or move its column to the right",
        line_of(row),
        &row[0]
    )
}

fn is_broken_number(text: &str) -> bool {
    static BROKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(#(DIV/0!|N/A|NAME\?|NUM!|REF!|VALUE!)|\W?[\d--0-9][\d\W]*)$").expect("a valid pattern")
    });
    BROKEN.is_match(text)
}

/// Digits in groups of three, such as `1,024` or `12.000.000`.
fn is_grouped(text: &str) -> bool {
    static GROUPED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^-?[1-9]\d{0,2}([.,'\s]\d{3})+$").expect("a valid pattern"));
    GROUPED.is_match(text)
}

/// `1,024` may be a thousand or about one, unless its one mark is the file's decimal mark.
fn has_thousands_marks(text: &str, decimal_mark: char) -> bool {
    is_grouped(text)
        && !text.matches(|c: char| !c.is_ascii_digit() && c != '-').eq([decimal_mark.to_string()])
}

/// Fails if no time shows whether its mark is a decimal one, and the rest of the file does not settle it.
fn check_times_are_clear(times: &[&str], separator: u8) -> Result<(), Invalid> {
    let marked: Vec<&str> = times.iter().copied().filter(|time| time.contains([',', '.'])).collect();
    let Some(example) = marked.first().filter(|_| marked.iter().all(|time| is_grouped(time))) else {
        return Ok(());
    };
    // Spreadsheets put semicolons between cells where the comma is the decimal mark.
    let usual_mark = if separator == b';' { ',' } else { '.' };
    let has_whole_times = marked.len() < times.len();
    let is_clear = match marked.iter().all(|time| time.contains(usual_mark)) {
        true => usual_mark == '.' || !has_whole_times,
        false => marked.iter().all(|time| time.contains('.')) && !has_whole_times,
    };
    if !is_clear {
        invalid!(
            "the time `{example}` may have a decimal mark or a thousands separator; write times without separators, and fractions with a point and four decimals"
        );
    }
    Ok(())
}

fn read_rows(header: &StringRecord, rows: Vec<StringRecord>, separator: u8) -> Result<Contents, Invalid> {
    let known = COLUMNS.map(|name| column(header, name));
    let [status, time, _, _, _, key, size, device, reason] = known;
    // In a results file, metrics follow the last of the fixed columns.
    let end =
        reason.filter(|_| known.iter().all(Option::is_some) && known.is_sorted()).unwrap_or(header.len());
    let parameters: Vec<_> =
        (0..end).filter(|&at| !header[at].is_empty() && !known.contains(&Some(at))).collect();
    let is_results_file = end < header.len();
    let mut kept = Vec::new();
    for row in rows {
        if row != *header
            && (is_results_file && row.len() > end || !is_comment(&row, header, [status, time])?)
        {
            kept.push(row);
        }
    }
    let rows = kept;
    let times = || rows.iter().filter_map(|row| row.get(time?)).filter(|time| !time.is_empty());
    if !is_results_file {
        check_times_are_clear(&Vec::from_iter(times()), separator)?;
    }
    let decimal_commas = times().any(|time| time.contains(',')) && !times().any(|time| time.contains('.'));
    let value = |text: &str| match Value::parse(&text.replacen(',', ".", 1)) {
        number @ Value::Float(_) if decimal_commas => number,
        _ => Value::parse(text),
    };
    let names = parameters
        .iter()
        .map(|&at| require_utf8(cell(header, at)).map(str::to_owned))
        .collect::<Result<_, _>>()?;
    let mut contents = Contents { names, ..Contents::default() };
    for row in &rows {
        let line = line_of(row);
        for at in parameters.iter().copied().chain(key).chain(device) {
            require_utf8(cell(row, at)).map_err(|error| error.within(format_args!("line {line}")))?;
        }
        if row.iter().skip(header.len()).any(|extra| !extra.is_empty()) {
            invalid!("line {line} has more cells than the header; is there a comma inside a number?");
        }
        let decimal_mark = if decimal_commas { ',' } else { '.' };
        if let Some(&at) = parameters.iter().find(|&&at| has_thousands_marks(cell(row, at), decimal_mark)) {
            invalid!("line {line}: write `{}` without thousands separators", &row[at]);
        }
        if let Some(&at) = parameters.iter().find(|&&at| is_broken_number(cell(row, at))) {
            invalid!(
                "line {line}: `{}` is a spreadsheet's error, or a number in other digits than 0 to 9",
                &row[at]
            );
        }
        let get = |column: Option<usize>| column.map(|at| cell(row, at)).filter(|text| !text.is_empty());
        let outcome = match get(status).filter(|status| !status.eq_ignore_ascii_case("ok")) {
            Some(status) => match status.replace([' ', '-'], "_").parse() {
                Ok(kind) => Outcome::Failed(Failure::new(kind, get(reason).unwrap_or("as recorded"))),
                Err(_) => invalid!("line {line}: unknown status `{status}`"),
            },
            None => match get(time).map(|time| value(time).to_float()) {
                Some(Ok(time)) if time > 0.0 => {
                    Outcome::Ok(Timing { samples_ms: vec![Millis(time)], ..Timing::default() })
                }
                _ => invalid!(
                    "line {line}: `time_ms` must be a number above 0, not `{}`",
                    get(time).unwrap_or_default()
                ),
            },
        };
        let size = get(size)
            .map(str::parse)
            .transpose()
            .map_err(|error: Invalid| error.within(format_args!("line {line}")))?;
        contents.subject =
            Subject { key: get(key).map(Into::into), size, device: get(device).map(Into::into) };
        contents.push(parameters.iter().map(|&at| value(cell(row, at))).collect(), outcome);
    }
    Ok(contents)
}
