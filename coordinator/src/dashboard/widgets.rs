//! The pieces that several pages use. `maud` escapes all text.

use std::fmt::Display;
use std::ops::Range;

use maud::{Markup, Render, html};
use serde::Deserialize;
use tunefleet_shared::Invalid;
use tunefleet_shared::space::Config;
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::{Channel, ChannelStatus, StudyStatus};

/// A heading that starts with `#` is over numbers, whose cells have the class `n`.
pub(super) fn table(label: &str, headings: &[&str], rows: Markup) -> Markup {
    let head = html! {
        @for heading in headings { th.n[heading.starts_with('#')] scope="col" { (heading.trim_start_matches('#')) } }
    };
    table_under(label, head, rows)
}

/// On a narrow screen each row is a few lines, in which a cell's `data-label` stands for its heading.
pub(super) fn list(label: &str, headings: &[&str], rows: Markup) -> Markup {
    html! { div.stack { (table(label, headings, rows)) } }
}

/// It scrolls by itself where it is too wide, by keyboard too.
pub(super) fn table_under(label: &str, head: Markup, rows: Markup) -> Markup {
    html! { div.scroll role="region" aria-label=(label) tabindex="0" { table { thead { tr { (head) } } tbody { (rows) } } } }
}

pub(super) fn tile(label: &str, value: impl Render) -> Markup {
    html! { div { dt { (label) } dd { (value) } } }
}

/// Whether something is good or bad news. The style sheet gives each mood a sign as well as a colour.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Mood {
    Good,
    Busy,
    Idle,
    Doubtful,
    Bad,
}

pub(super) fn badge(mood: Mood, text: impl Display) -> Markup {
    html! { span class={ "badge " (mood) } { (text) } }
}

/// A button that posts one field.
pub(super) fn action(route: &str, field: &str, value: impl Display, label: &str) -> Markup {
    html! { form method="post" action=(route) { button name=(field) value=(value) { (label) } } }
}

pub(super) fn config(names: &[String], config: &Config) -> Markup {
    settings(names.iter().zip(&config.0))
}

pub(super) fn settings(pairs: impl Iterator<Item = (impl Display, impl Display)>) -> Markup {
    html! { span.config { @for (name, value) in pairs { span { (name) "=" b { (value) } } " " } } }
}

pub(super) fn title(study: &StudyStatus) -> String {
    format!("{} {} on {}", study.key, study.problem_size, study.device)
}

/// Four significant digits.
pub(super) fn figure(value: f64) -> String {
    // A value that rounds up to a power of ten has the decimals of that power.
    let magnitude = (value.abs() * 1.00005).log10().floor();
    let decimals = if value == 0.0 { 0.0 } else { (3.0 - magnitude).clamp(0.0, 9.0) };
    format!("{value:.*}", decimals as usize)
}

/// The time of a launch, in microseconds if it is short.
pub(super) fn time(Millis(ms): Millis) -> String {
    if ms < 1.0 { format!("{} µs", figure(1e3 * ms)) } else { format!("{} ms", figure(ms)) }
}

/// A record's value of its file's objective.
pub(super) fn score(objective: &str, value: f64) -> String {
    if objective == "time" { time(Millis(value)) } else { format!("{} {objective}", figure(value)) }
}

/// Text in which `backticks` mark commands.
pub(super) fn with_code(text: &str) -> Markup {
    html! { @for (at, piece) in text.split('`').enumerate() { @if at % 2 == 1 { code { (piece) } } @else { (piece) } } }
}

pub(super) fn span(Millis(ms): Millis) -> String {
    match (ms / 1e3).ceil() as u64 {
        seconds @ ..100 => format!("{seconds} s"),
        seconds @ ..6000 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{:.1} h", seconds as f64 / 3600.0),
    }
}

/// From RFC 3339 in UTC.
pub(super) fn date(text: &str) -> Markup {
    html! { time datetime=(text) { (text.get(..16).unwrap_or(text).replace('T', " ")) " UTC" } }
}

/// A URL's query, with its question mark. Empty values are left out.
pub(super) fn query<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    format!("?{}", url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish())
}

/// The query that keeps a link in this channel.
pub(super) fn in_channel(channel: &Channel) -> String {
    if channel.is_default() { String::new() } else { query([("channel", channel.as_str())]) }
}

/// A form that opens the same page for another channel. `current` is None for a page that can show all.
pub(super) fn channel_choice(all: &[ChannelStatus], current: Option<&Channel>, offers_all: bool) -> Markup {
    html! {
        @if all.len() > 1 {
            form.row.choice {
                select name="channel" aria-label="Channel" {
                    @if offers_all { option value="" { "all channels" } }
                    @for ChannelStatus { name, .. } in all { option value=(name) selected[current == Some(name)] { (name) } }
                }
                button { "Open" }
            }
        }
    }
}

/// For a page that shows one channel or all.
#[derive(Deserialize)]
pub(super) struct AnyChannel {
    #[serde(default)]
    channel: String,
}

impl AnyChannel {
    pub(super) fn chosen(&self) -> Result<Option<Channel>, Invalid> {
        Some(&self.channel).filter(|name| !name.is_empty()).map(|name| name.parse()).transpose()
    }
}

/// Which page of a long list is shown, from 0.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Paging {
    pub page: usize,
}

impl Paging {
    /// The positions of the items on this page. A page number past the end gives the last page.
    pub(super) fn range(self, size: usize, total: usize) -> Range<usize> {
        let start = self.page.min(total.saturating_sub(1) / size) * size;
        start..total.min(start + size)
    }

    pub(super) fn links(self, size: usize, total: usize) -> Markup {
        self.links_to(size, total, |page| format!("?page={page}"))
    }

    pub(super) fn links_to(self, size: usize, total: usize, link: impl Fn(usize) -> String) -> Markup {
        let Range { start, end } = self.range(size, total);
        html! {
            @if total > size {
                p.row {
                    span.quiet { (start + 1) " to " (end) " of " (total) }
                    @if start > 0 { a href=(link(start / size - 1)) { "Previous" } }
                    @if end < total { a href=(link(start / size + 1)) { "Next" } }
                }
            }
        }
    }
}
