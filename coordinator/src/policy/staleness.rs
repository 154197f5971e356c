//! When a schedule tunes a problem again on a device class.

use std::str::FromStr;

use croner::Cron;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use tunefleet_shared::wire::{JobId, Schedule, Staleness};
use tunefleet_shared::{Digest, Invalid};

use crate::model::Past;

/// A cron expression in its time zone.
pub(crate) struct Times(Cron, TimeZone);

impl Times {
    pub(crate) fn of(schedule: &Schedule) -> Result<Option<Self>, Invalid> {
        let zone = TimeZone::get(&schedule.time_zone).map_err(|_| {
            Invalid(format!("unknown time zone `{}`; write it as Europe/Paris", schedule.time_zone))
        })?;
        let parse = |text: &String| {
            Cron::from_str(text)
                .map_err(|error| Invalid(format!("`{text}` is not a cron expression: {error}")))
        };
        Ok(schedule.cron.as_ref().map(parse).transpose()?.map(|cron| Self(cron, zone)))
    }

    fn at(&self, ms: i64) -> Option<ZonedDateTime> {
        Some(Timestamp::from_second(ms / 1000).ok()?.to_zoned_datetime(self.1.clone()))
    }

    pub(crate) fn last(&self, now_ms: i64) -> Option<i64> {
        Some(self.0.find_previous_occurrence(&self.at(now_ms)?, true).ok()?.timestamp().as_millisecond())
    }

    pub(crate) fn next(&self, now_ms: i64) -> Option<i64> {
        Some(self.0.find_next_occurrence(&self.at(now_ms)?, false).ok()?.timestamp().as_millisecond())
    }
}

/// A study that ended before this moment is stale, for this reason. Because it depends on the
/// clock alone, any number of missed cron times are made up for once.
pub(crate) fn cut_off(
    schedule: &Schedule,
    times: Option<&Times>,
    created_ms: i64,
    now_ms: i64,
) -> Option<(i64, Staleness)> {
    let checked = match times {
        Some(times) => times.last(now_ms).filter(|&last| last >= created_ms)?,
        None => now_ms,
    };
    match schedule.max_age_ms {
        Some(age) => Some((checked.saturating_sub(age.0 as i64), Staleness::Age)),
        None => times.map(|_| (checked, Staleness::Cron)),
    }
}

/// What a channel has for a problem on one class.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Holding {
    Record,
    /// It has no record there, or only a converted one.
    Nothing,
    /// Its record is of another version of the kernel than the schedule's, which was added at this moment.
    OtherVersion {
        added_ms: i64,
    },
}

/// `past` and `present` are of one class. A study that failed or was cancelled counts as done,
/// or it would be started again for ever.
pub(crate) fn judge(
    past: &[&Past],
    present: &[Digest],
    cut_off: Option<(i64, Staleness)>,
    holding: Holding,
) -> Option<Staleness> {
    let ended: Vec<_> = past.iter().map(|past| past.ended_ms).collect::<Option<_>>()?;
    let is_lost = match holding {
        Holding::Record => false,
        Holding::Nothing => true,
        // Once the schedule has tuned its version, another is there because someone has rolled back to it.
        Holding::OtherVersion { added_ms } => past.iter().all(|past| past.kernels_ms < added_ms),
    };
    match ended.into_iter().max() {
        None => Some(Staleness::NewDevice),
        Some(_) if past.iter().all(|past| !present.contains(&past.platform)) => Some(Staleness::Toolchain),
        Some(last) => {
            let by_clock = cut_off.filter(|(moment, _)| last < *moment).map(|(_, reason)| reason);
            by_clock
                .or((is_lost && is_last_job(past, |past| past.last_merged)).then_some(Staleness::LostRecord))
        }
    }
}

/// Whether the class's last study has ended without a usable winner.
pub(crate) fn has_failed(past: &[&Past]) -> bool {
    past.iter().all(|past| past.ended_ms.is_some()) && !is_last_job(past, |past| past.last_won)
}

fn is_last_job(past: &[&Past], job: impl Fn(&Past) -> JobId) -> bool {
    past.iter().map(|past| job(past)).max() == past.iter().map(|past| past.last_job).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cron_times_follow_their_zone_through_summer_time() {
        let times = Times(Cron::from_str("0 3 * * *").unwrap(), TimeZone::get("Europe/Amsterdam").unwrap());
        let ms = |text: &str| text.parse::<Timestamp>().unwrap().as_millisecond();
        assert_eq!(times.last(ms("2026-01-10T12:00:00Z")), Some(ms("2026-01-10T02:00:00Z")));
        assert_eq!(times.next(ms("2026-07-10T12:00:00Z")), Some(ms("2026-07-11T01:00:00Z")));
    }
}
