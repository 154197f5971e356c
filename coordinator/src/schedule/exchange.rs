//! Measures the winners of a job's studies on its other sizes and devices.
//!
//! A search tries other configurations in each study, and a selector needs to know how the same few do in all. So once
//! a job's studies have ended, each runs its finals again with the leading winners that it has not measured.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use tunefleet_shared::selector::sizes::representatives;
use tunefleet_shared::space::Config;
use tunefleet_shared::wire::{JobId, StudyStatus, Verdict};

use super::study::Study;
use crate::Coordinator;
use crate::db::{slots, studies};
use crate::error::Result;
use crate::model::Platform;

/// Twice as many as a selector picks from, so that it has a choice. Each may have to be compiled for every study.
const MAX_LEADERS: usize = 16;

impl Coordinator {
    /// Returns whether any study has gone back into its finals. One whose devices have left keeps its verdict.
    pub(super) async fn start_exchange(&self, job: JobId, present: &[Platform]) -> Result<bool> {
        if self.submission(job).await?.settings.search.no_transfer {
            return Ok(false);
        }
        let all = studies::statuses(&mut *self.db.connection().await?, job).await?;
        let mut by_kernel: BTreeMap<_, Vec<&StudyStatus>> = BTreeMap::new();
        for study in all.iter().filter(|study| study.finals().is_some()) {
            by_kernel.entry((&study.key, &study.parameters)).or_default().push(study);
        }
        let mut has_started = false;
        for siblings in by_kernel.values().filter(|siblings| siblings.len() > 1) {
            let leaders = leaders(siblings);
            for status in siblings {
                let platform = slots::platform_of(&status.device, &status.toolchain);
                let is_exhaustive = u128::from(status.tally.trials()) >= status.space.configurations;
                if is_exhaustive || present.iter().all(|other| other.digest != platform) {
                    continue;
                }
                let plan = self.plan(status.id).await?;
                let mut study = Study::lock(self, &plan).await?;
                has_started |= study.invite(&leaders).await?;
                study.commit().await?;
            }
        }
        Ok(has_started)
    }
}

/// The winners that have won most often. Among equals, those of sizes that lie far apart come first.
fn leaders(siblings: &[&StudyStatus]) -> Vec<Config> {
    let winner = |position: usize| siblings[position].finals().map(|finals| &finals.winner.config);
    let mut wins: HashMap<&Config, usize> = HashMap::new();
    (0..siblings.len()).filter_map(winner).for_each(|config| *wins.entry(config).or_default() += 1);
    let sizes: Vec<_> = siblings.iter().map(|study| study.problem_size).collect();
    let positions = representatives(&sizes, MAX_LEADERS).into_iter().chain(0..siblings.len());
    let mut ranked: Vec<_> =
        positions.filter_map(winner).filter_map(|config| Some((config, wins.remove(config)?))).collect();
    ranked.sort_by_key(|&(_, count)| Reverse(count));
    ranked.into_iter().take(MAX_LEADERS).map(|(config, _)| config.clone()).collect()
}

impl Study<'_> {
    /// Runs the finals again, unless it has measured all of the leaders or has had its exchange. Returns whether it does.
    async fn invite(&mut self, leaders: &[Config]) -> Result<bool> {
        let (Some(Verdict::Winner(finals)), true) =
            (self.progress.verdict.clone(), self.progress.guests.is_empty())
        else {
            return Ok(false);
        };
        let mut guests = Vec::new();
        for config in leaders.iter().filter(|config| self.plan.domain.point(config).is_some()) {
            let was_finalist =
                finals.others.iter().chain([&finals.winner]).any(|trial| trial.config == *config);
            if !was_finalist && self.stored_trial(config).await?.is_none() {
                guests.push(config.clone());
            }
        }
        if guests.is_empty() {
            return Ok(false);
        }
        guests.push(finals.winner.config);
        self.progress.guests = guests;
        self.progress.verdict_before_exchange = self.progress.verdict.take();
        self.progress.awaits_delivery = false;
        self.disqualify_failed(finals.others);
        self.repeat_finals().await.map(|()| true)
    }

    /// The verdict that ends an exchange. If that gives no winner, as when its device leaves, the earlier winner stays,
    /// unless it has failed meanwhile.
    pub(super) async fn verdict_after_exchange(&mut self, verdict: Verdict) -> Result<Verdict> {
        let (Some(Verdict::Winner(earlier)), false) =
            (self.progress.verdict_before_exchange.take(), matches!(verdict, Verdict::Winner(_)))
        else {
            return Ok(verdict);
        };
        let config = &earlier.winner.config;
        if self.progress.disqualified.iter().any(|trial| trial.config == *config)
            || self.verdict_of_evidence(config).await?.is_some()
        {
            return Ok(verdict);
        }
        self.progress.awaits_delivery = self.coordinator.publishes && self.progress.delivery.is_none();
        Ok(Verdict::Winner(earlier))
    }
}
