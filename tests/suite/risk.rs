//! The return's distribution against all paths, sampling against both, and the controller against planning.

use mdp_core::{Distribution, Dynamics, Policy, Task};
use mdp_horizon::{Controller, Horizon, Keep};
use rand::RngExt;

use crate::models::*;

/// The return and probability of every path of the uniform policy.
fn paths(model: &Lists, state: usize, steps: usize) -> Vec<(f64, f64)> {
    if steps == 0 {
        return vec![(0.0, 1.0)];
    }
    let onward = |o: &Outcome| {
        paths(model, o.next, steps - 1)
            .into_iter()
            .map(|(later, p)| (o.reward + o.gamma * later, p * o.probability / model.0[state].len() as f64))
            .collect::<Vec<_>>()
    };
    model.0[state].iter().flatten().flat_map(onward).collect()
}

#[test]
fn the_distribution_agrees_with_all_paths() {
    for seed in 0..40 {
        let on_lattice = seed % 2 == 0;
        let model = Lists::random(&mut generator(seed), (3, 2), dyadic, |random| match on_lattice {
            true => (f64::from(random.random_range(-7..9)) * 0.1, pick(random, &[0.0, 1.0, 1.0, 1.0])),
            false => (random.random(), pick(random, &[0.5, 0.9, 1.0])),
        });
        let (task, start, mut all) = (model.task(), Distribution::point(3, 0).unwrap(), paths(&model, 0, 4));
        let (horizon, policy) = (Horizon::new(&task, 4), Policy::uniform(task.dynamics()));
        let mean: f64 = all.iter().map(|(value, p)| value * p).sum();
        assert_close(
            &[horizon.variance(&policy, &start).unwrap()],
            &[all.iter().map(|(value, p)| p * (value - mean).powi(2)).sum()],
            1e-13,
        );

        let found = horizon.distribution(&policy, &start, (!on_lattice).then_some(1e-3)).unwrap();
        assert!(found.error_bound() <= if on_lattice { 1e-13 } else { 2.001e-3 });
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        for level in [0.05, 0.37, 0.9, 1.0] {
            let (mut left, mut tail, mut quantile) = (level, 0.0, 0.0);
            for &(value, p) in &all {
                if left > 1e-12 {
                    (tail, quantile, left) = (tail + value * p.min(left), value, left - p);
                }
            }
            assert_close(
                &[found.quantile(level), found.cvar(level)],
                &[quantile, tail / level],
                found.error_bound() + 1e-10,
            );
        }
    }
}

#[test]
fn sampled_episodes_have_the_exact_mean_whatever_the_threads_or_parts() {
    let (task, start) = (grid(4, 1.0, 1).task(), Distribution::uniform(16).unwrap());
    let (horizon, policy) = (Horizon::new(&task, 12), Policy::uniform(task.dynamics()));
    let sample = |numbers| horizon.sample(&policy, &start, numbers, 7).unwrap();
    let episodes = on_threads(2, || sample(0..20_000));
    assert!(
        episodes == on_threads(1, || sample(0..20_000))
            && episodes.iter().skip(100).take(50).eq(sample(100..150).iter())
    );
    let mean = episodes.iter().flatten().map(|step| step.reward).sum::<f64>() / 20_000.0;
    let deviation = (horizon.variance(&policy, &start).unwrap() / 20_000.0).sqrt();
    assert_close(
        &[mean],
        &[horizon.evaluate(&policy).unwrap().expected(&start).unwrap().value],
        4.0 * deviation,
    );
}

#[test]
fn the_controller_takes_the_plans_first_action() {
    for (seed, lookahead) in (0..20).zip([1, 2, 5, 9].into_iter().cycle()) {
        let task = Lists::random(&mut generator(seed), (30, 3), dyadic, |random| {
            (random.random(), pick(random, &[0.0, 0.9, 1.0]))
        })
        .task();
        let plan = Horizon::new(&task, lookahead).plan_keeping(Keep::FirstStage).unwrap();
        for state in 0..30 {
            let decision = Controller::new(lookahead).decide(&task, state).unwrap().unwrap();
            assert!(
                Some(decision.action) == plan.action(0, state)
                    && (decision.value - plan.value(state)).abs() < 1e-13
            );
        }
    }
}

#[test]
fn the_controller_touches_only_what_it_can_reach() {
    let line = Dynamics::from_fn(100_000, 2, |s, a| [((s + a) % 100_000, 1.0)]).unwrap();
    let decision = Controller::new(5)
        .decide(&Task::new(&line).reward(|t| t.next as f64).build().unwrap(), 10)
        .unwrap()
        .unwrap();
    assert_eq!((decision.action, decision.value, decision.states_touched), (1, 65.0, 5));
}

#[test]
fn stages_may_have_their_own_dynamics() {
    let stages = [0.25, 1.0, 0.5].map(|p| {
        Task::from_outcomes([(0, 0, 0, p, 1.0, 1.0), (0, 0, 1, 1.0 - p, 0.0, 1.0), (1, 0, 1, 1.0, 0.0, 1.0)])
            .unwrap()
    });
    let task_at = |stage: usize| Ok(stages[stage].clone());
    let (horizon, start) =
        (Horizon::new(&stages[1], 4).changing([0, 2], &task_at), Distribution::point(2, 0).unwrap());
    let plan = horizon.plan().unwrap();
    assert_eq!(
        (plan.value(0), horizon.rollout(plan.schedule(), &start, |_| ()).unwrap().value),
        (0.75, 0.75)
    );
    assert_eq!(
        horizon.distribution(plan.schedule(), &start, None).unwrap().atoms(),
        [(0.0, 0.75), (2.0, 0.125), (4.0, 0.125)]
    );
}
