//! Finite horizons against exact recursion, and forward against backward.

use mdp_core::{Distribution, Policy, Schedule, Sense};
use mdp_horizon::{Horizon, Keep};
use num_rational::BigRational;
use num_traits::Zero;
use proptest::prelude::*;
use rand::RngExt;

use crate::models::*;
use crate::oracle::{Chain, Total, assert_covers, best};

fn finite(values: Vec<BigRational>) -> Vec<Total<BigRational>> {
    values.into_iter().map(Total::Finite).collect()
}

/// Backward induction in doubles, with no shortcuts.
fn plain_plan(model: &Lists, steps: usize) -> Vec<Vec<f64>> {
    let mut stages = vec![vec![0.0; model.0.len()]];
    for _ in 0..steps {
        let q = |pair: &Vec<Outcome>| {
            pair.iter().map(|o| o.probability * (o.reward + o.gamma * stages[0][o.next])).sum::<f64>()
        };
        let earlier = model.0.iter().map(|actions| actions.iter().map(q).fold(f64::MIN, f64::max)).collect();
        stages.insert(0, earlier);
    }
    stages
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn the_bound_covers_the_optimum_and_the_plan(seed: u64, steps in 1..7_usize) {
        let model = Lists::random(&mut generator(seed), (3, 2), inexact, |random| (random.random_range(-1.0..1.0), pick(random, &[0.0, 0.9, 1.0])));
        let plan = Horizon::new(&model.task(), steps).plan().unwrap();
        let zero = vec![BigRational::zero(); 3];
        let optimum = (0..steps).fold(zero.clone(), |v, _| best(&model, |policy| Chain::of(&model, policy).step(&v)));
        let planned = (0..steps).rev().fold(zero, |v, t| Chain::of(&model, &actions_of(plan.policy(t).unwrap())).step(&v));
        assert_covers(&plan, &finite(optimum), &model);
        assert_covers(&plan, &finite(planned), &model);
    }

    #[test]
    fn the_bound_covers_stages_that_are_skipped(seed: u64, gamma in prop::sample::select(vec![0.5, 0.875, 1.0])) {
        let model = Lists::random(&mut generator(seed), (3, 2), |_| vec![0.5, 0.25, 0.25], |random| (f64::from(random.random_range(-8..8)) / 4.0, gamma));
        let found = Horizon::new(&model.task(), 120).plan_keeping(Keep::FirstStage).unwrap();
        let chains: Vec<_> = model.policies().into_iter().map(|policy| (Chain::of(&model, &policy), policy)).collect();
        let step = |v: &[BigRational], policy: &[usize]| chains.iter().find(|chain| chain.1 == policy).unwrap().0.step(v);
        assert_covers(&found, &finite((0..120).fold(vec![BigRational::zero(); 3], |v, _| best(&model, |policy| step(&v, policy)))), &model);
    }

    #[test]
    fn forward_and_backward_agree(seed: u64, steps in 1..30_usize, discounted: bool) {
        let mut random = generator(seed);
        let model = Lists::random(&mut random, (12, 3), inexact, |random| (random.random(), if discounted { pick(random, &[0.0, 0.7, 1.0]) } else { 1.0 }));
        let (task, start) = (model.task(), Distribution::over(12, &[0, 3, 7]).unwrap());
        let schedule = Schedule::Stages((0..steps).map(|_| stochastic(&task, &model.mixture(&mut random))).collect());
        let horizon = Horizon::new(&task, steps);
        let mut masses = Vec::new();
        let forward = horizon.rollout(&schedule, &start, |d| masses.push((d.states.iter().sum::<f64>(), d.terminated))).unwrap();
        let backward = horizon.evaluate(&schedule).unwrap().expected(&start).unwrap();
        prop_assert!((forward.value - backward.value).abs() <= forward.error_bound + backward.error_bound);
        prop_assert!((0.0..=steps as f64).contains(&forward.value) && masses.len() == steps);
        prop_assert!(masses.iter().all(|(alive, ended)| (alive + ended - 1.0).abs() < 1e-13 && (discounted || *ended == 0.0)));

        let last: Vec<f64> = (0..12).map(f64::from).collect();
        let horizon = horizon.final_values(&last);
        let backward = horizon.evaluate(&schedule).unwrap().expected(&start).unwrap();
        prop_assert!((horizon.rollout(&schedule, &start, |_| ()).unwrap().value - backward.value).abs() < 1e-12);
    }
}

#[test]
fn every_layout_and_shortcut_agrees_with_plain_induction() {
    let mut random = generator(1);
    let ragged = Lists::random(&mut random, (301, 4), dyadic, |random| (random.random(), 1.0));
    let dense = Lists::from_fn(300, 2, |s, a| {
        (0..300).map(move |next| (next, 1.0 / 300.0, ((s * 7 + a * 3 + next) % 11) as f64, 0.9))
    });
    for model in [grid(23, 0.99, 1), garnet(500, 0.95, 2), garnet(500, 1.0, 3), ragged, dense] {
        let (task, expected) = (model.task(), plain_plan(&model, 90));
        let plan = Horizon::new(&task, 90).plan_keeping(Keep::Everything).unwrap();
        (0..90).for_each(|t| assert_close(plan.values_at(t).unwrap(), &expected[t], 1e-10));
        assert_close(
            Horizon::new(&task, 90).evaluate(plan.schedule()).unwrap().values(),
            &expected[0],
            1e-10,
        );
    }
}

#[test]
fn a_billion_discounted_steps_take_no_table() {
    let task = garnet(50, 0.9, 4).task();
    let found = Horizon::new(&task, 1_000_000_000).evaluate(Policy::uniform(task.dynamics())).unwrap();
    assert_close(
        found.values(),
        mdp_discount::evaluate(&task, &Policy::uniform(task.dynamics())).unwrap().values(),
        1e-7,
    );
    assert!(matches!(Horizon::new(&task, 1_000_000_000).plan(), Err(mdp_core::Error::TooLarge { .. })));
}

#[test]
fn reaching_within_a_horizon_keeps_tiny_probabilities() {
    let task = Lists::from_fn(41, 2, |s, a| {
        [((s + 1).min(40), [0.001, 0.01][a], 0.0, 1.0), (0, [0.999, 0.99][a], 0.0, 1.0)]
    })
    .task();
    for (sense, expected) in [(Sense::Maximize, 1e-80), (Sense::Minimize, 1e-120)] {
        let plan = Horizon::new(&task, 40).reach(&[40]).sense(sense).plan().unwrap();
        assert!(
            (plan.value(0) / expected - 1.0).abs() < 1e-12
                && plan.error(0) < 1e-6 * expected
                && plan.value(40) == 1.0
        );
    }
}
