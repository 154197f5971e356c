//! The top of a page: what got faster, what got slower, and what failed.

use maud::{Markup, html};
use tunefleet_shared::wire::Trend;

use super::grid::Cell;
use super::widgets::{self, Mood, badge};

/// Each card names this many. The table below has the rest.
const NAMED: usize = 4;
/// A reason is cut off after this many characters, so that the cards stay on the first screen.
const MAX_NOTE_CHARS: usize = 70;

/// A speed over another, as `1.30×` or, if it is a loss, as the rise in time.
pub(super) fn gain(trend: Trend, gain: Option<f64>) -> Markup {
    html! {
        @match (trend, gain) {
            (Trend::Slower, Some(gain)) => (badge(Mood::Doubtful, format!("+{:.0}% slower", 100.0 * (1.0 / gain - 1.0)))),
            (Trend::Slower, None) => (badge(Mood::Doubtful, "slower")),
            (Trend::Faster, Some(gain)) => b.gain { (format!("{gain:.2}×")) },
            (_, Some(gain)) => span.quiet { (format!("{gain:.2}×")) },
            (_, None) => {},
        }
    }
}

/// `fixed` are the parameters of the page's address, if it has a table that the cards can link into.
pub(super) fn cards(cells: &[Cell], fixed: Option<&[(&str, &str)]>) -> Markup {
    html! {
        div.summary {
            @for (trend, title) in [(Trend::Faster, "Faster"), (Trend::Slower, "Slower"), (Trend::Failed, "Failed")] {
                (card(cells, trend, title, fixed))
            }
        }
    }
}

fn card(cells: &[Cell], trend: Trend, title: &str, fixed: Option<&[(&str, &str)]>) -> Markup {
    let mut own: Vec<_> = cells.iter().filter(|cell| cell.trend == trend).collect();
    let size = |cell: &Cell| cell.gain.map_or(0.0, |gain| gain.ln().abs());
    own.sort_by(|a, b| size(b).total_cmp(&size(a)));
    let logarithms: Vec<_> = own.iter().filter_map(|cell| cell.gain).map(f64::ln).collect();
    let geometric_mean =
        (logarithms.len() > 1).then(|| (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp());
    let name = trend.to_string();
    html! {
        section class={ "card " (if own.is_empty() { "none" } else { &name }) } {
            h2 {
                (title) " " span.count { (own.len()) }
                @if geometric_mean.is_some() { small { " on average " (gain(trend, geometric_mean)) } }
            }
            @if own.is_empty() { p.quiet { "None." } }
            @for cell in own.iter().take(NAMED) {
                @let label = html! { (cell.key) " " (cell.size) " " span.quiet { (cell.device) } };
                p.row {
                    @match &cell.link { Some(link) => a href=(link) { (label) }, None => span { (label) } }
                    @if trend != Trend::Failed { (gain(trend, cell.gain)) }
                }
                @if trend == Trend::Failed { p.detail title=(cell.note) { (shortened(&cell.note)) } }
            }
            @if let Some(fixed) = fixed.filter(|_| own.len() > NAMED) {
                p { a href={ (widgets::query(fixed.iter().copied().chain([("show", name.as_str())]))) "#kernels" } { "All " (own.len()) } }
            }
        }
    }
}

fn shortened(note: &str) -> String {
    let start: String = note.lines().next().unwrap_or_default().chars().take(MAX_NOTE_CHARS).collect();
    if start.len() < note.len() { format!("{start}…") } else { start }
}
