//! Who has changed what.

use axum::Extension;
use axum::extract::{Query, State};
use maud::html;
use serde::Deserialize;
use tunefleet_shared::wire::Channel;

use super::session::Viewer;
use super::widgets::{self, AnyChannel, date, with_code};
use super::{App, Page, jobs, layout, releases};
use crate::db::{channels, log};

const ENTRIES_PER_PAGE: usize = 50;

#[derive(Deserialize)]
pub(super) struct Newest {
    up_to: Option<i64>,
}

pub(super) async fn page(
    State(coordinator): App,
    Extension(viewer): Extension<Viewer>,
    Query(Newest { up_to }): Query<Newest>,
    Query(asked): Query<AnyChannel>,
) -> Page {
    let channel = asked.chosen()?;
    let mut db = coordinator.db.connection().await?;
    let entries =
        log::list(&mut db, channel.as_ref(), up_to.unwrap_or(i64::MAX), ENTRIES_PER_PAGE as i64 + 1).await?;
    let choice = widgets::channel_choice(&channels::all(&mut db).await?, channel.as_ref(), true);
    let newest_job = jobs::newest(&mut db, channel.as_ref()).await?;
    let body = html! {
        div.row.title { h1 { "Log of changes" } (choice) }
        (newest_job)
        @if entries.is_empty() { p.empty { "Nothing has been changed yet." } } @else {
            (widgets::list("Changes", &["Date", "Channel", "Who", "What", "Release"], html! {
                @for entry in entries.iter().take(ENTRIES_PER_PAGE) {
                    tr {
                        td { (date(&entry.date)) }
                        td { (entry.channel.as_ref().map_or("", Channel::as_str)) }
                        td { (with_code(&entry.owner)) }
                        td.wide { @match entry.job { Some(job) => a href={ "/ui/jobs/" (job) } { (with_code(&entry.action)) }, None => (with_code(&entry.action)) } }
                        td {
                            @if let (Some(channel), Some(release)) = (&entry.channel, entry.release) {
                                a href=(releases::address(channel, release, "")) { "Release " (release) }
                            }
                        }
                    }
                }
            }))
        }
        @if let Some(older) = entries.get(ENTRIES_PER_PAGE) {
            @let older = older.id.to_string();
            p { a href=(widgets::query([("channel", channel.as_ref().map_or("", Channel::as_str)), ("up_to", &older)])) { "Older changes" } }
        }
    };
    Ok(layout::page_in(&channel.unwrap_or_default(), "Log", Some(&viewer), "Log", body))
}
