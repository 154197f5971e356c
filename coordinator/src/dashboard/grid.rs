//! A table of kernels and sizes against devices, which the reader can filter, sort and page through.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use serde::Deserialize;
use tunefleet_shared::problem::ProblemSize;
use tunefleet_shared::wire::Trend;

use super::widgets::{self, Paging, table_under};

/// With three sizes each, this many kernels fill about two screens.
const KERNELS_PER_PAGE: usize = 12;

/// What is known of one kernel at one size on one device.
pub(super) struct Cell {
    pub key: String,
    pub size: ProblemSize,
    pub device: String,
    pub trend: Trend,
    /// Its speed over what it is compared with.
    pub gain: Option<f64>,
    /// A few words on its trend, such as why it failed.
    pub note: String,
    pub link: Option<String>,
    pub content: Markup,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Show {
    #[default]
    All,
    Failed,
    Slower,
    Faster,
    Open,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum Sort {
    /// Failures first, then the largest losses.
    #[default]
    Attention,
    Name,
    Gain,
}

/// What the reader has asked to see.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Selection {
    /// Words of a kernel's key or a device's name.
    find: String,
    show: Show,
    sort: Sort,
    page: usize,
}

impl Selection {
    fn takes(&self, cell: &Cell) -> bool {
        let text = format!("{} {} {}", cell.key, cell.size, cell.device).to_lowercase();
        let has_trend = match self.show {
            Show::All => true,
            Show::Failed => cell.trend == Trend::Failed,
            Show::Slower => cell.trend == Trend::Slower,
            Show::Faster => cell.trend == Trend::Faster,
            Show::Open => cell.trend == Trend::Open,
        };
        has_trend && self.find.to_lowercase().split_whitespace().all(|word| text.contains(word))
    }
}

struct Kernel<'a> {
    key: &'a str,
    sizes: BTreeMap<ProblemSize, Vec<&'a Cell>>,
}

impl Kernel<'_> {
    /// The lower comes first.
    fn rank(&self, sort: Sort) -> f64 {
        let rank = |cell: &&Cell| match (sort, cell.trend) {
            (Sort::Attention, Trend::Failed) => 0.0,
            (Sort::Attention, Trend::Slower) => cell.gain.unwrap_or(1.0),
            (Sort::Gain, _) => -cell.gain.unwrap_or(0.0),
            _ => 1.0,
        };
        self.sizes.values().flatten().map(rank).fold(f64::INFINITY, f64::min)
    }
}

pub(super) struct Grid<'a> {
    /// Those that are selected, in order.
    kernels: Vec<Kernel<'a>>,
    devices: BTreeSet<&'a str>,
    selection: &'a Selection,
}

impl<'a> Grid<'a> {
    /// A row is shown whole if any of its cells is selected.
    pub(super) fn new(cells: &'a [Cell], selection: &'a Selection) -> Self {
        let mut by_key: BTreeMap<&str, BTreeMap<ProblemSize, Vec<&Cell>>> = BTreeMap::new();
        for cell in cells {
            by_key.entry(&cell.key).or_default().entry(cell.size).or_default().push(cell);
        }
        let mut kernels = Vec::new();
        for (key, mut sizes) in by_key {
            sizes.retain(|_, row| row.iter().any(|cell| selection.takes(cell)));
            kernels.extend((!sizes.is_empty()).then_some(Kernel { key, sizes }));
        }
        kernels.sort_by(|a, b| a.rank(selection.sort).total_cmp(&b.rank(selection.sort)));
        let shown = kernels.iter().flat_map(|kernel| kernel.sizes.values().flatten());
        Self { devices: shown.map(|cell| cell.device.as_str()).collect(), kernels, selection }
    }

    fn page(&self) -> &[Kernel<'a>] {
        &self.kernels[Paging { page: self.selection.page }.range(KERNELS_PER_PAGE, self.kernels.len())]
    }

    pub(super) fn keys_on_page(&self) -> Vec<&'a str> {
        self.page().iter().map(|kernel| kernel.key).collect()
    }

    /// One page, under its filters. `fixed` are the parameters that the page's address needs besides.
    pub(super) fn paged(&self, fixed: &[(&str, &str)]) -> Markup {
        let Selection { find, show, sort, page } = self.selection;
        let link = |page: usize| {
            let own = [show.to_string(), sort.to_string(), page.to_string()];
            let own = [("find", find.as_str()), ("show", &own[0]), ("sort", &own[1]), ("page", &own[2])];
            format!("{}#kernels", widgets::query(fixed.iter().copied().chain(own)))
        };
        html! {
            form.filters action="#kernels" {
                @for (name, value) in fixed { input type="hidden" name=(name) value=(value); }
                label { "Kernel or device" input type="search" name="find" value=(find); }
                label { "Show" select name="show" {
                    @for one in [Show::All, Show::Failed, Show::Slower, Show::Faster, Show::Open] { option selected[one == *show] { (one) } }
                } }
                label { "Sort by" select name="sort" {
                    @for one in [Sort::Attention, Sort::Name, Sort::Gain] { option selected[one == *sort] { (one) } }
                } }
                button { "Apply" }
            }
            @if self.kernels.is_empty() { p.empty { "Nothing fits." } } @else { (self.table(self.page())) }
            (Paging { page: *page }.links_to(KERNELS_PER_PAGE, self.kernels.len(), link))
        }
    }

    /// All kernels at once.
    pub(super) fn whole(&self) -> Markup {
        self.table(&self.kernels)
    }

    fn table(&self, kernels: &[Kernel<'_>]) -> Markup {
        let head = html! {
            th scope="col" { "Kernel" } th.n scope="col" { "Size" }
            @for device in &self.devices { th.wrap scope="col" { (device) } }
        };
        let rows = html! {
            @for Kernel { key, sizes } in kernels {
                @for (at, (size, row)) in sizes.iter().enumerate() {
                    tr.continued[at > 0] {
                        @if at == 0 { th.wrap scope="row" rowspan=(sizes.len()) { (key) } }
                        td.n.quiet { (size) }
                        @for device in &self.devices {
                            td { @for cell in row.iter().filter(|cell| cell.device == *device) { (cell.render()) } }
                        }
                    }
                }
            }
        };
        html! { div.grid { (table_under("Kernels", head, rows)) } }
    }
}

impl Cell {
    fn render(&self) -> Markup {
        let hover = Some(&self.note).filter(|note| !note.is_empty());
        html! {
            @match &self.link {
                Some(link) => a.cell href=(link) title=[hover] { (self.content) },
                None => div.cell title=[hover] { (self.content) },
            }
        }
    }
}
