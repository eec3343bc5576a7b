//! Counting, comparing, auditing and improving, against models whose truth is known.

use mdp_core::{Counts, Distribution, Estimator, Experience, Policy, Schedule, Support, Task};
use mdp_horizon::{Audit, Caution, Episodes, Horizon, Improver, NoImportance};
use rand::RngExt;
use rayon::prelude::*;

use crate::models::*;

fn step(state: u32, action: u32, next: u32, reward: f64, terminated: bool) -> Experience {
    Experience { state, action, next, reward, terminated }
}

/// Episodes that end with the reward 1 or 0, more often 1 after some actions, along a noisy walk.
fn clinic(states: usize, actions: usize, seed: u64) -> Task {
    let mut random = generator(seed);
    let model = Lists::from_fn(states, actions, |s, _| {
        let cured = random.random_range(0.02..0.18);
        let mut walk = || (random.random_range(0..states), 0.4, 0.0, 1.0);
        [walk(), walk(), (s, cured, 1.0, 0.0), (s, 0.2 - cured, 0.0, 0.0)]
    });
    model.task()
}

fn truth(task: &Task, policy: &Schedule, steps: usize) -> f64 {
    let start = Distribution::uniform(task.dynamics().state_count()).unwrap();
    Horizon::new(task, steps)
        .evaluate(policy.transferred(task.dynamics().actions()).unwrap())
        .unwrap()
        .expected(&start)
        .unwrap()
        .value
}

fn log(task: &Task, steps: usize, episodes: u64, seed: u64) -> Episodes {
    let start = Distribution::uniform(task.dynamics().state_count()).unwrap();
    Horizon::new(task, steps).sample(Policy::uniform(task.dynamics()), &start, 0..episodes, seed).unwrap()
}

#[test]
fn counts_merge_and_survive_serde() {
    let episodes = log(&clinic(5, 2, 1), 10, 200, 1);
    let mut halves = [Counts::new(), Counts::new()];
    episodes.iter().enumerate().for_each(|(index, steps)| {
        steps.iter().for_each(|&step| halves[index / 100].add(step, 1.0).unwrap())
    });
    let [mut merged, second] = halves;
    merged.merge(&serde_json::from_str(&serde_json::to_string(&second).unwrap()).unwrap()).unwrap();
    assert_eq!(merged.transitions(), episodes.counts().transitions());
    assert!(
        merged.add(step(0, 0, 0, f64::NAN, false), 1.0).is_err()
            && merged.add(step(0, 0, 0, 0.0, false), -1.0).is_err()
    );
}

#[test]
fn the_estimator_smooths_and_distrusts_what_it_has_not_seen() {
    let mut counts = Counts::new();
    for (seen, count) in [
        (step(0, 0, 1, -2.0, false), 3.0),
        (step(0, 1, 0, 5.0, false), 1.0),
        (step(1, 0, 2, 0.0, false), 6.0),
    ] {
        counts.add(seen, count).unwrap();
    }
    let mut estimator = Estimator::new(9);
    (estimator.min_count, estimator.smoothing, estimator.support) = (2.0, 1.0, Support::SameState);
    let learned = counts.estimate(3, &estimator).unwrap();
    let rows: Vec<_> = learned
        .task
        .dynamics()
        .transitions()
        .map(|t| (t.state, t.action, t.next, t.probability, learned.task.reward().at(t)))
        .collect();
    assert_eq!(rows, [(0, 0, 0, 0.2, -2.0), (0, 0, 1, 0.8, -2.0), (1, 0, 2, 1.0, 0.0), (2, 9, 2, 1.0, -2.0)]);
    assert_eq!(learned.unexplored, [2]);
}

#[test]
fn the_gap_splits_exactly_and_both_bounds_hold() {
    for seed in 0..60 {
        let (mut random, steps) = (generator(seed), 1 + seed as usize % 7);
        let real = Lists::random(&mut random, (5, 3), dyadic, |random| {
            (random.random(), pick(random, &[0.0, 1.0, 1.0]))
        });
        let mut learned =
            real.map(|s, o| Outcome { reward: o.reward * 0.9, next: if s == 2 { 0 } else { o.next }, ..o });
        if seed % 3 == 0 {
            learned.0[1].push(vec![Outcome { next: 1, probability: 1.0, reward: 1.0, gamma: 1.0 }]);
            learned.0[3].truncate(1);
        }
        let (task, start) = (real.task(), Distribution::uniform(5).unwrap());
        let policy = (seed % 2 == 0).then(|| Policy::uniform(task.dynamics()).into());
        let found = Horizon::new(&task, steps).compare(&learned.task(), policy.as_ref(), &start).unwrap();
        let gap = found.return_true.value - found.return_learned.value;
        assert_close(
            &[found.gap_by_stage.iter().sum(), found.gap_by_pair.iter().map(|pair| pair.gap).sum()],
            &[gap, gap],
            1e-12,
        );
        assert!(
            gap.abs() <= found.weighted_bound + 1e-12
                && found.return_true.value <= found.return_optimal.value + 1e-12
        );
        assert!(seed % 3 == 0 || found.weighted_bound <= found.simulation_bound + 1e-12);
    }
}

/// Of the intervals printed for targets ever further from the behaviour: how many there are, and how many cover.
fn coverage(tilt: f64, logs: u64) -> (usize, usize) {
    let (task, steps) = (clinic(12, 3, 2), 25);
    let behavior: Schedule = Policy::uniform(task.dynamics()).into();
    let target: Schedule =
        Policy::stochastic(task.dynamics(), |s, a| (1.0 - tilt) / 3.0 + tilt * f64::from(a == s % 3))
            .unwrap()
            .into();
    let exact = truth(&task, &target, steps);
    let audit = |seed| {
        let report =
            Audit::new(&log(&task, steps, 1000, seed), steps).behavior(&behavior).run(&target).unwrap();
        let weighted = report.importance.unwrap();
        let estimates = [
            weighted.importance,
            weighted.per_decision,
            weighted.weighted_per_decision,
            weighted.doubly_robust,
        ];
        estimates
            .into_iter()
            .chain(report.model)
            .filter_map(|estimate| estimate.interval.ok())
            .map(|(low, high)| (low..=high).contains(&exact))
            .collect::<Vec<_>>()
    };
    let covered: Vec<bool> = (0..logs).into_par_iter().flat_map(audit).collect();
    (covered.len(), covered.iter().filter(|&&covers| covers).count())
}

#[test]
fn the_intervals_that_are_printed_cover() {
    for tilt in [0.0, 0.1, 0.3, 1.0] {
        let (printed, covering) = coverage(tilt, 400);
        println!("{tilt}: {covering} of {printed}");
        assert!(
            10 * covering >= 9 * printed && (printed == 2000 || tilt > 0.1) && (printed == 400 || tilt < 1.0),
            "{tilt}: {covering} of {printed}"
        );
    }
}

#[test]
fn importance_sampling_is_refused_where_it_would_be_wrong() {
    let task = clinic(4, 2, 3);
    let (uniform, first): (Schedule, Schedule) = (
        Policy::uniform(task.dynamics()).into(),
        Policy::deterministic(task.dynamics(), |_| 0).unwrap().into(),
    );
    assert_eq!(
        Audit::new(&log(&task, 3, 50, 1), 4).behavior(&uniform).run(&uniform).unwrap().importance,
        Err(NoImportance::CutOff)
    );
    let narrow =
        Horizon::new(&task, 3).sample(&first, &Distribution::point(4, 0).unwrap(), 0..50, 1).unwrap();
    let report = Audit::new(&narrow, 1).behavior(&first).run(&uniform).unwrap();
    assert_eq!(
        (report.importance, report.unsupported_mass, report.model),
        (Err(NoImportance::Uncovered { state: 0, action: 1 }), 0.5, None)
    );
    assert!(Audit::new(&log(&task, 3, 50, 1), 3).behavior(&first).run(&first).is_err());
}

#[test]
fn an_improved_policy_is_better_and_its_estimate_is_honest() {
    let task = clinic(60, 8, 4);
    let logged = truth(&task, &Policy::uniform(task.dynamics()).into(), 20);
    for caution in [Caution::Bootstrap(20.0), Caution::Penalty(1.0)] {
        let found = Improver::new(&log(&task, 20, 6000, 1), 20).caution(caution).run().unwrap();
        let real = truth(&task, &found.policy, 20);
        assert!(
            found.improved
                && real > logged + 0.1
                && found.estimate < real + 0.02
                && found.in_sample > found.estimate,
            "{logged} {real} {}",
            found.estimate
        );
    }
}

#[test]
fn the_estimate_is_not_dragged_down_by_counts_near_the_threshold() {
    let task = Lists::from_fn(100, 4, |s, a| [(s, 1.0, f64::from(a == 0), 0.0)]).task();
    let found = Improver::new(&log(&task, 1, 10_000, 2), 1).run().unwrap();
    assert!((found.estimate - truth(&task, &found.policy, 1)).abs() < 0.1 && found.estimate > 0.7);
}

#[test]
fn noise_alone_is_not_mistaken_for_an_improvement() {
    let task = Lists::from_fn(30, 10, |s, _| [(s, 0.5, 1.0, 0.0), (s, 0.5, 0.0, 0.0)]).task();
    let found = Improver::new(&log(&task, 1, 12_000, 5), 1).run().unwrap();
    assert!((found.estimate - 0.5).abs() < 0.03, "{}", found.estimate);
}
