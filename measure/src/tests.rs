//! The whole measuring loop, on the fake device.

use tunefleet_shared::space::Point;
use tunefleet_shared::trial::{Millis, Outcome, Protocol, Stage};
use tunefleet_shared::wire::Brief;

use crate::Sampling;
use crate::fake::{FakeDevice, FakeKernel, Mishap};
use crate::winner::{self, Finalist};

const PROTOCOL: Protocol =
    Protocol { iterations: None, timeout_ms: Millis(1e4), flush_l2: false, energy: false };

fn screening(best: Option<f64>) -> Sampling {
    Sampling::new(
        PROTOCOL,
        Stage::Screening,
        &Brief { is_race: true, best_ms: best.map(Millis), ..Brief::default() },
    )
}

fn finals() -> Sampling {
    Sampling::new(PROTOCOL, Stage::Finals, &Brief { is_race: true, ..Brief::default() })
}

fn kernel(time: f64) -> FakeKernel {
    FakeKernel::taking(Millis(time))
}

/// A kernel of 10 µs that takes twice as long on a cold cache.
fn short_kernel() -> FakeKernel {
    let mut kernel = kernel(0.01);
    kernel.cold_cache_penalty = Millis(0.01);
    kernel
}

fn measure_alone(kernel: &FakeKernel, sampling: Sampling) -> Outcome {
    FakeDevice::new(0).measure(&[kernel], sampling).unwrap().remove(0)
}

fn statuses(outcomes: &[Outcome]) -> Vec<String> {
    outcomes.iter().map(Outcome::status).collect()
}

fn winner_of(outcomes: &[Outcome]) -> Option<usize> {
    let finalist = |(at, outcome): (usize, &Outcome)| {
        let cost = Millis::estimate(&outcome.timing()?.samples_ms);
        Some(Finalist { point: Some(Point([at as u32].into())), cost, is_incumbent: false })
    };
    winner::choose(&outcomes.iter().enumerate().map(finalist).collect::<Vec<_>>())
}

#[test]
fn a_long_kernel_is_checked_twice_and_timed_on_restored_arrays() {
    let mut long = kernel(2.0);
    long.cold_cache_penalty = Millis(0.5);
    let outcome = measure_alone(&long, screening(None));
    assert_eq!(outcome.timing().unwrap().samples_ms, [Millis(2.5); 5]);
    assert!(outcome.timing().unwrap().verified);
    assert_eq!(long.launches(), 7);
}

#[test]
fn a_hopeless_kernel_gets_one_launch() {
    let slow = kernel(9.0);
    assert_eq!(measure_alone(&slow, screening(Some(1.0))).time(), Some(Millis(9.0)));
    assert_eq!(slow.launches(), 1);
}

#[test]
fn without_a_reference_nothing_is_verified() {
    let mut device = FakeDevice::new(0);
    device.has_reference = false;
    let outcomes = device.measure(&[&kernel(1.0)], screening(None)).unwrap();
    assert!(!outcomes[0].timing().unwrap().verified);
}

#[test]
fn a_short_kernel_is_timed_on_a_warm_cache_unless_a_cold_one_is_asked_for() {
    let warm = measure_alone(&short_kernel(), screening(Some(0.01)));
    assert!((warm.time().unwrap().0 - 0.01).abs() < 1e-12);
    assert_eq!(warm.timing().unwrap().restored_ms, Some(Millis(0.02)));
    let mut cold = screening(None);
    cold.protocol.flush_l2 = true;
    assert_eq!(measure_alone(&short_kernel(), cold).time(), Some(Millis(0.02)));
}

#[test]
fn a_cold_cache_is_made_in_the_way_that_the_kernel_asks_for() {
    let mut pays_for_writing_back = kernel(1.0);
    pays_for_writing_back.dirty_cache_penalty = Some(Millis(0.5));
    let mut cold = screening(None);
    cold.protocol.flush_l2 = true;
    let times =
        [screening(None), cold].map(|sampling| measure_alone(&pays_for_writing_back, sampling).time());
    assert_eq!(times, [Some(Millis(1.0)), Some(Millis(1.5))]);
}

#[test]
fn one_short_kernel_that_depends_on_its_data_puts_its_whole_group_on_restored_arrays() {
    let mut sorts_in_place = short_kernel();
    sorts_in_place.time_on_own_output = Some(Millis(0.001));
    let outcomes = FakeDevice::new(0).measure(&[&short_kernel(), &sorts_in_place], finals()).unwrap();
    assert_eq!([outcomes[0].time(), outcomes[1].time()], [Some(Millis(0.02)); 2]);
}

#[test]
fn a_short_kernel_that_cannot_run_on_its_own_output_is_timed_without_bursts() {
    let mut appends = short_kernel();
    appends.crashes_on_own_output = true;
    assert_eq!(measure_alone(&appends, screening(None)).time(), Some(Millis(0.02)));
}

#[test]
fn a_wrong_value_in_the_first_or_the_last_launch_is_caught() {
    for launch in [1, 7] {
        let flawed = kernel(2.0).with_mishap(launch, Mishap::WrongValue);
        assert_eq!(measure_alone(&flawed, screening(None)).status(), "wrong_output");
    }
}

#[test]
fn a_finalist_that_crashes_or_hangs_costs_only_itself() {
    let crashes = kernel(1.0).with_mishap(5, Mishap::Crash);
    let hangs = kernel(1.0).with_mishap(9, Mishap::Hang);
    let outcomes = FakeDevice::new(0).measure(&[&crashes, &kernel(2.0), &hangs], finals()).unwrap();
    assert_eq!(statuses(&outcomes), ["crashed", "ok", "timeout"]);
}

#[test]
fn a_fault_of_the_machine_is_no_outcome() {
    let unlucky = kernel(1.0).with_mishap(3, Mishap::MachineFault);
    let error = FakeDevice::new(0).measure(&[&unlucky], screening(None)).unwrap_err();
    assert_eq!(error.cause.to_string(), "a simulated fault of the machine");
}

#[test]
fn the_finals_find_a_gain_of_two_percent_under_noise_and_a_stepping_timer() {
    for seed in 0..50 {
        let mut device = FakeDevice::new(seed);
        device.noise = 0.03;
        device.timer_step = Some(Millis(0.0002));
        let outcomes = device.measure(&[&kernel(0.0051), &kernel(0.005), &kernel(0.006)], finals()).unwrap();
        assert_eq!(winner_of(&outcomes), Some(1), "seed {seed}");
    }
}

#[test]
fn trains_tell_apart_kernels_that_differ_by_less_than_a_step_of_the_timer() {
    let mut device = FakeDevice::new(0);
    device.timer_step = Some(Millis(0.001));
    assert_eq!(winner_of(&device.measure(&[&kernel(0.0029), &kernel(0.0027)], finals()).unwrap()), Some(1));
}

#[test]
fn one_crash_in_any_launch_of_a_burst_stands() {
    let sound = short_kernel();
    measure_alone(&sound, screening(None));
    for launch in 1..=sound.launches() {
        let racy = short_kernel().with_mishap(launch, Mishap::Crash);
        assert_eq!(measure_alone(&racy, screening(None)).status(), "crashed", "launch {launch}");
    }
}

#[test]
fn a_wrong_output_outlasts_the_crash_of_another_finalist_and_a_fault_of_the_machine() {
    let wrong_once = || kernel(1.0).with_mishap(1, Mishap::WrongValue);
    let crashes = kernel(1.0).with_mishap(3, Mishap::Crash);
    let outcomes = FakeDevice::new(0).measure(&[&wrong_once(), &crashes, &kernel(2.0)], finals()).unwrap();
    assert_eq!(statuses(&outcomes), ["wrong_output", "crashed", "ok"]);

    let unlucky = kernel(1.0).with_mishap(3, Mishap::MachineFault);
    let interruption = FakeDevice::new(0).measure(&[&unlucky, &wrong_once()], finals()).unwrap_err();
    assert!(matches!(interruption.evidence[..], [(1, _)]));
}

#[test]
fn a_kill_is_no_crash() {
    let killed_twice = kernel(1.0).with_mishap(2, Mishap::Kill).with_mishap(4, Mishap::Kill);
    assert_eq!(measure_alone(&killed_twice.clone(), screening(None)).status(), "ok");
    let killed_always = measure_alone(&killed_twice.with_mishap(5, Mishap::Kill), screening(None));
    assert!(killed_always.failure().unwrap().provisional);
}

#[test]
fn a_cut_off_is_provisional_only_if_it_follows_from_the_best_time() {
    let is_provisional = |best| {
        let hangs = kernel(1.0).with_mishap(1, Mishap::Hang);
        measure_alone(&hangs, screening(best)).failure().unwrap().provisional
    };
    assert_eq!([None, Some(1.0), Some(500.0)].map(is_provisional), [false, true, false]);
}

#[test]
fn each_failure_in_a_batch_stays_with_its_kernel() {
    let wrong_once = kernel(1.0).with_mishap(1, Mishap::WrongValue);
    let crashes = kernel(1.0).with_mishap(3, Mishap::Crash);
    let slow = kernel(9.0);
    let batch = [&wrong_once, &kernel(2.0), &crashes, &slow];
    let outcomes = FakeDevice::new(0).measure(&batch, screening(None)).unwrap();
    assert_eq!(statuses(&outcomes), ["wrong_output", "ok", "crashed", "ok"]);
    assert_eq!(slow.launches(), 2, "one before the crash, and one in the new process");
}

#[test]
fn the_quickest_of_a_batch_is_sampled_first_and_spares_the_others_their_samples() {
    let batch = [8.0, 4.0, 2.0, 2.02].map(kernel);
    let outcomes = FakeDevice::new(0).measure(&batch.each_ref(), screening(Some(9.0))).unwrap();
    assert_eq!(Vec::from_iter(outcomes.iter().filter_map(Outcome::time)), [8.0, 4.0, 2.0, 2.02].map(Millis));
    assert_eq!(batch.each_ref().map(FakeKernel::launches), [1, 1, 7, 7]);
}

#[test]
fn a_kernel_that_spoils_the_input_harms_none_that_is_sampled_after_it() {
    let mut spoiler = kernel(1.0);
    spoiler.spoils_input = true;
    for sampling in [screening(Some(1.0)), finals()] {
        let outcomes = FakeDevice::new(0).measure(&[&kernel(1.0), &spoiler], sampling).unwrap();
        assert_eq!(statuses(&outcomes), ["ok", "wrong_output"]);
    }
}

#[test]
fn a_short_kernel_that_is_hopeless_on_a_warm_cache_gets_no_train() {
    let slow = kernel(0.03);
    assert_eq!(measure_alone(&slow, screening(Some(0.01))).time(), Some(Millis(0.03)));
    assert_eq!(slow.launches(), 4);
}

#[test]
fn a_slow_default_gets_three_launches_in_the_finals_of_short_kernels() {
    let default = kernel(300.0);
    let outcomes = FakeDevice::new(0).measure(&[&default, &short_kernel()], finals()).unwrap();
    assert_eq!(default.launches(), 3);
    assert!((outcomes[1].time().unwrap().0 - 0.01).abs() < 1e-12);
}

#[test]
fn finalists_that_were_dropped_early_are_measured_in_full_if_the_leader_fails_its_last_check() {
    let leader = kernel(1.0).with_mishap(27, Mishap::WrongValue);
    let outcomes = FakeDevice::new(0).measure(&[&leader, &kernel(12.0), &kernel(11.0)], finals()).unwrap();
    assert_eq!(statuses(&outcomes), ["wrong_output", "ok", "ok"]);
    assert!(outcomes[2].timing().unwrap().samples_ms.len() >= 7);
}
