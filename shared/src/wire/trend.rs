//! Whether a study, or a whole job, has made things faster or slower, or has failed.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use super::{StudyStatus, Verdict};

/// Two jobs measure at different moments and often on different cards, so their times differ by a few percent
/// for no reason. Only a larger change counts as faster or slower.
pub const NOTABLE_CHANGE_PERCENT: f64 = 5.0;

/// By how much a time or another cost has risen. None if it was 0.
pub fn change_percent(old: f64, new: f64) -> Option<f64> {
    Some(100.0 * (new - old) / old.abs()).filter(|percent| percent.is_finite())
}

/// The order is that in which they need attention.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trend {
    Failed,
    Slower,
    Faster,
    Same,
    /// There is no result yet.
    Open,
}

impl Trend {
    pub fn of_change(percent: Option<f64>) -> Self {
        match percent {
            Some(percent) if percent > NOTABLE_CHANGE_PERCENT => Self::Slower,
            Some(percent) if percent < -NOTABLE_CHANGE_PERCENT => Self::Faster,
            _ => Self::Same,
        }
    }
}

impl StudyStatus {
    /// How much slower its winner is than the record that its channel had for this device and size.
    pub fn change_percent(&self) -> Option<f64> {
        let previous = self.delivery.as_ref()?.previous?;
        change_percent(previous, self.cost(&self.finals()?.winner)?.median)
    }

    /// The winner's speed over the channel's last record or, without one, over what the application ran before.
    pub fn gain(&self) -> Option<f64> {
        match self.change_percent() {
            Some(percent) => {
                Some(1.0 / (1.0 + percent / 100.0)).filter(|gain| gain.is_finite() && *gain > 0.0)
            }
            None => self.speedup_over_incumbent().or(self.speedup()),
        }
    }

    pub fn trend(&self) -> Trend {
        match &self.verdict {
            None | Some(Verdict::Dropped(_)) => Trend::Open,
            Some(_) if self.error().is_some() => Trend::Failed,
            Some(_) if self.change_percent().is_some() => Trend::of_change(self.change_percent()),
            // Under another objective a winner may well take longer than the default.
            Some(_) => {
                Trend::of_change(self.gain().and_then(|gain| change_percent(gain, 1.0))).max(Trend::Faster)
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
pub enum JobOutcome {
    #[strum(serialize = "all good")]
    AllGood,
    #[strum(serialize = "some failed")]
    SomeFailed,
    #[strum(serialize = "all failed")]
    AllFailed,
}

/// The studies of a finished job, counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StudyCounts {
    pub studies: usize,
    /// Those whose problem has no record on their class.
    pub failed: usize,
    pub slower: usize,
    pub faster: usize,
}

impl StudyCounts {
    pub fn of(studies: &[StudyStatus]) -> Self {
        let count = |trend| studies.iter().filter(|study| study.trend() == trend).count();
        Self {
            studies: studies.len(),
            failed: StudyStatus::unanswered(studies).count(),
            slower: count(Trend::Slower),
            faster: count(Trend::Faster),
        }
    }

    pub fn outcome(&self) -> JobOutcome {
        match self.failed {
            0 => JobOutcome::AllGood,
            failed if failed < self.studies => JobOutcome::SomeFailed,
            _ => JobOutcome::AllFailed,
        }
    }
}
