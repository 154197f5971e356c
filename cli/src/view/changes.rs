//! The table of records that differ between two sets of wisdom.

use serde_json::{Value as Json, json};
use tunefleet_shared::trial::Millis;
use tunefleet_shared::wire::Trend;
use tunefleet_shared::wisdom::{Change, Side};

pub(crate) fn document(changes: &[Change]) -> Json {
    let document = |change: &Change| {
        let mut document = json!(change);
        document["change"] = json!(change.kind());
        document["change_percent"] = json!(change.percent());
        document
    };
    changes.iter().map(document).collect()
}

pub(crate) fn table(changes: &[Change]) -> String {
    let row = |change: &Change| {
        let percent = match change.percent() {
            Some(percent) if Trend::of_change(Some(percent)) == Trend::Slower => {
                format!("{percent:+.1}% SLOWER")
            }
            Some(percent) => format!("{percent:+.1}%"),
            None => "-".into(),
        };
        [
            change.kind().into(),
            change.key.clone(),
            change.problem_size.to_string(),
            change.device.clone(),
            percent,
            super::or_dash(change.old.as_ref().map(side)),
            super::or_dash(change.new.as_ref().map(side)),
        ]
    };
    super::table(["change", "key", "size", "device", "time", "old", "new"], changes.iter().map(row))
}

fn side(Side { config, time_ms, unverified }: &Side) -> String {
    let pairs: Vec<_> = config.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let time = time_ms.map_or("not measured".into(), |time| Millis(time).to_string());
    format!("{} ({time}{})", pairs.join(","), if *unverified { ", UNVERIFIED" } else { "" })
}
