//! Writes the selectors beside the wisdom that a run on this machine has written, and says what they promise.

use std::collections::BTreeSet;

use tunefleet_coordinator::Coordinator;
use tunefleet_shared::counted;
use tunefleet_shared::selector::{self, Rule, SelectorFile};
use tunefleet_shared::wire::StudyStatus;
use tunefleet_shared::wisdom::{self, Folder};

use crate::event::Events;

pub(crate) async fn write_selectors(
    coordinator: &Coordinator,
    studies: &[StudyStatus],
    folder: &Folder,
    events: &Events,
) -> anyhow::Result<()> {
    let delivered = studies.iter().filter(|study| study.delivery.is_some() && study.error().is_none());
    for key in delivered.map(|study| &study.key).collect::<BTreeSet<_>>() {
        let file = wisdom::read_file(&folder.path(key))?;
        let previous = match SelectorFile::read(&folder.0, key) {
            Ok(previous) => previous,
            Err(unreadable) => {
                events.warn(format_args!("{unreadable}; it is left as it is"));
                continue;
            }
        };
        let selector = coordinator.selector_for(&file, previous.clone()).await?;
        if selector == previous {
            continue;
        }
        folder.set_selector(key, selector.as_ref())?;
        let path = folder.0.join(selector::file_name(key));
        for promise in selector.iter().flat_map(|selector| &selector.rules).filter_map(promise_of) {
            events.note(format_args!("{}: {promise}", path.display()));
        }
    }
    Ok(())
}

/// None for a rule that rests on too little to be cross-validated.
fn promise_of(rule: &Rule) -> Option<String> {
    let expected = rule.expected?;
    let place = match &rule.device {
        Some(device) => format!("at untuned sizes on {device}"),
        None => "on untuned devices".into(),
    };
    let origin = if rule.simulated { " (simulated)" } else { "" };
    let loss = |share: f64| format!("{:.0}%", 100.0 * (1.0 - share));
    let next: Vec<_> = rule.worth_tuning.iter().map(ToString::to_string).collect();
    let advice = if next.is_empty() {
        String::new()
    } else {
        format!("; most worth tuning next: {}", next.join(", "))
    };
    Some(format!(
        "{place}{origin} it picks among {}, and is expected to lose {} of the best speed, and over {} in one case of twenty{advice}",
        counted(rule.choices.len(), "configuration"),
        loss(expected.mean),
        loss(expected.fifth_percentile)
    ))
}
