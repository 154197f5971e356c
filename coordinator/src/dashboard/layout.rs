//! What is around every page.

use axum::http::StatusCode;
use axum::response::Html;
use maud::{DOCTYPE, Markup, html};

use tunefleet_shared::wire::Channel;

use super::session::Viewer;
use super::widgets;

pub(super) const STYLE: &str = include_str!("assets/style.css");

const TABS: [&str; 6] = ["Jobs", "Fleet", "Wisdom", "Releases", "Schedules", "Log"];
/// The coordinator of `tune` has only this many of them.
const PRIVATE_TABS: usize = 2;

pub(super) fn document(title: &str, head: Markup, body: Markup) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · tunefleet" }
                (head)
            }
            body { (body) }
        }
    };
    document.into_string()
}

/// `tab` is the part of the dashboard that it belongs to.
pub(super) fn page(title: &str, viewer: Option<&Viewer>, tab: &str, body: Markup) -> Html<String> {
    page_in(&Channel::default(), title, viewer, tab, body)
}

/// Like [`page`], with tabs that stay in this channel.
pub(super) fn page_in(
    channel: &Channel,
    title: &str,
    viewer: Option<&Viewer>,
    tab: &str,
    body: Markup,
) -> Html<String> {
    let place = widgets::in_channel(channel);
    let head = html! {
        link rel="icon" href="/ui/icon.svg";
        link rel="stylesheet" href="/ui/style.css";
        script defer src="/ui/live.js" {}
    };
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header {
            a.brand href="/ui/jobs" { img src="/ui/icon.svg" alt="" width="20" height="20"; "tunefleet" }
            @if let Some(viewer) = viewer {
                nav {
                    @for &name in if viewer.sees_wisdom { &TABS[..] } else { &TABS[..PRIVATE_TABS] } {
                        a href={ "/ui/" (name.to_lowercase()) (place) } aria-current=[(name == tab).then_some("page")] { (name) }
                    }
                }
                label #following hidden { input type="checkbox" checked; "Live" }
                form method="post" action="/ui/sign-out" { button.plain { "Sign out (" (viewer.caller.role) ")" } }
            }
        }
        main #main { p #offline .notice role="status" hidden { "The coordinator does not answer, so this may be out of date." } (body) }
    };
    Html(document(title, head, body))
}

/// Marks the part of a page that the browser fetches again and again, for as long as `changes` is true.
pub(super) fn live(changes: bool, body: Markup) -> Markup {
    html! { div #live data-changes[changes] { (body) } }
}

pub(super) fn error(status: StatusCode, reason: &str) -> Html<String> {
    let title = status.canonical_reason().unwrap_or("Error");
    page(
        title,
        None,
        "",
        html! { h1 { (title) } p.notice { (reason) } p { a href="/ui/jobs" { "Back to the jobs" } } },
    )
}
