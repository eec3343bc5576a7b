//! The error bound against exact arithmetic, where every policy is eventually discounted.

use mdp_core::{Discount, Error, Policy, Sense, Signal, Task, Tolerance};
use mdp_discount::{Method, Solver};
use num_rational::BigRational;
use proptest::prelude::*;
use rand::RngExt;

use crate::models::*;
use crate::oracle::{Chain, Total, assert_covers, best};

fn discounted(seed: u64, gammas: &[f64]) -> Lists {
    let mut random = generator(seed);
    let (states, scale) = (random.random_range(1..=4), pick(&mut random, &[1e-12, 1.0, 1.0, 1e9]));
    Lists::random(&mut random, (states, 2), inexact, |random| {
        (scale * random.random_range(-1.0..2.0), pick(random, gammas))
    })
}

fn exact(model: &Lists, policy: &[usize]) -> Vec<Total<BigRational>> {
    Chain::of(model, policy).totals()
}

proptest! {
    #![proptest_config(seeded(120))]

    #[test]
    fn the_bound_covers_the_optimum_and_the_returned_policy(seed: u64, near_one in 1..14, minimize: bool) {
        let gamma = 1.0 - 0.1_f64.powi(near_one);
        let model = discounted(seed, &[0.0, 0.5, gamma, gamma][2 * (seed % 2) as usize..]);
        let orient = |values: Vec<Total<_>>| values.into_iter().map(|value| if minimize { value.negated() } else { value }).collect::<Vec<_>>();
        let found = Solver::new().sense(if minimize { Sense::Minimize } else { Sense::Maximize }).solve(&model.task()).unwrap();
        assert_covers(&found, &orient(best(&model, |policy| orient(exact(&model, policy)))), &model);
        assert_covers(&found, &exact(&model, &actions_of(found.policy())), &model);
    }

    #[test]
    fn the_bound_covers_a_stochastic_policy(seed: u64) {
        let model = discounted(seed, &[0.0, 0.9, 0.999999]);
        let (task, mixture) = (model.task(), model.mixture(&mut generator(seed)));
        let found = mdp_discount::evaluate(&task, &stochastic(&task, &mixture)).unwrap();
        assert_covers(&found, &Chain::<BigRational>::mixed(&model, |s, a| mixture[s][a]).totals(), &model);
    }

    #[test]
    fn a_loose_bound_holds_for_the_textbook_methods(seed: u64, by_policies: bool) {
        let model = discounted(seed, &[0.5, 0.99]);
        let method = if by_policies { Method::PolicyIteration } else { Method::ValueIteration };
        let found = Solver::new().method(method).tolerance(Tolerance::OfLargest(0.05)).solve(&model.task()).unwrap();
        assert_covers(&found, &best(&model, |policy| exact(&model, policy)), &model);
        assert_covers(&found, &exact(&model, &actions_of(found.policy())), &model);
    }

    #[test]
    fn action_values_are_one_backup_of_the_exact_values(seed: u64) {
        let model = discounted(seed, &[0.0, 0.9]);
        let q = mdp_discount::solve(&model.task()).unwrap().action_values().unwrap();
        let v: Vec<_> = best(&model, |policy| Chain::<BigRational>::of(&model, policy).totals());
        let v: Vec<_> = v.into_iter().map(|value| if let Total::Finite(value) = value { value } else { unreachable!() }).collect();
        for policy in model.policies() {
            for (state, exact) in Chain::of(&model, &policy).step(&v).into_iter().enumerate() {
                prop_assert!(exact != v[state] || q.best_actions(state).any(|action| action == policy[state]));
                prop_assert!(Total::Finite(exact).is_covered_by(q.get(state, policy[state]).unwrap(), q.error_bound()));
            }
        }
    }

    #[test]
    fn factors_above_one_are_solved_exactly_when_every_policy_shrinks(seed: u64) {
        let model = discounted(seed, &[0.3, 0.8, 0.95, 1.3]);
        let capped = model.map(|_, o| Outcome { gamma: o.gamma / 2.0, ..o }).task();
        let task = capped.edit().with_discount(Discount::allowing_above_one(capped.discount().signal().map(|half| 2.0 * half))).build().unwrap();
        // The radius is below 1 exactly when u = 1 + W u has a positive solution.
        let shrinks = |policy: &Vec<usize>| {
            let lifetimes = Chain::<BigRational>::of(&model.map(|_, o| Outcome { reward: 1.0, ..o }), policy).totals();
            lifetimes.iter().all(|u| *u > Total::Finite(num_traits::Zero::zero()))
        };
        match mdp_discount::solve(&task) {
            Ok(found) => {
                prop_assert!(model.policies().iter().all(shrinks));
                assert_covers(&found, &best(&model, |policy| exact(&model, policy)), &model);
            }
            Err(Error::SpectralRadius { at_least, .. }) => prop_assert!(at_least >= 1.0 && !model.policies().iter().all(shrinks)),
            Err(other) => prop_assert!(false, "{other} in {model:?}"),
        }
    }
}

#[test]
fn the_policy_matrix_and_rewards_give_the_values() {
    let model = garnet(30, 0.9, 1);
    let (task, mixture) = (model.task(), model.mixture(&mut generator(1)));
    let policy = stochastic(&task, &mixture);
    let (matrix, rewards) = (
        mdp_discount::discounted_matrix(&task, &policy).unwrap(),
        mdp_discount::mean_rewards(&task, &policy).unwrap(),
    );
    let v = mdp_discount::evaluate(&task, &policy).unwrap();
    let backed_up: Vec<f64> = matrix
        .outer_iterator()
        .zip(rewards)
        .map(|(row, r)| r + row.iter().map(|(next, w)| w * v.value(next)).sum::<f64>())
        .collect();
    assert_close(&backed_up, v.values(), 1e-12);
}

#[test]
fn a_huge_penalty_costs_the_other_values_no_digits() {
    for penalty in [-1e12, f64::MIN] {
        let model = garnet(200, 0.99, 2);
        let plain = mdp_discount::solve(&model.task()).unwrap();
        let mut with_penalty = model.clone();
        with_penalty.0[7].push(vec![Outcome { next: 7, probability: 1.0, reward: penalty, gamma: 0.99 }]);
        assert_close(mdp_discount::solve(&with_penalty.task()).unwrap().values(), plain.values(), 1e-6);
    }
}

#[test]
fn values_that_overflow_are_an_error() {
    for states in [1, 100] {
        let task = garnet(states, 0.99, 3).task().edit().with_reward(1e307).build().unwrap();
        assert_eq!(mdp_discount::solve(&task).unwrap_err(), Error::Overflow);
        assert_eq!(mdp_horizon::Horizon::new(&task, 1000).plan().unwrap_err(), Error::Overflow);
    }
}

#[test]
fn an_impossible_tolerance_is_an_error() {
    let found = Solver::new().tolerance(Tolerance::Absolute(1e-30)).solve(&garnet(60, 0.9, 4).task());
    assert!(matches!(found, Err(Error::NotCertified { bound, .. }) if bound < 1e-12));
}

#[test]
fn a_watch_can_cancel() {
    let task: Task = garnet(100, 0.9, 5)
        .task()
        .edit()
        .with_reward(Signal::per_state((0..100).map(f64::from).collect()))
        .build()
        .unwrap();
    let watch = mdp_core::Watch::new(&|_| std::ops::ControlFlow::Break(()));
    assert_eq!(Solver::new().watch(watch).solve(&task).unwrap_err(), Error::Cancelled);
    assert_eq!(
        mdp_horizon::Horizon::new(&task, 9)
            .watch(watch)
            .evaluate(Policy::uniform(task.dynamics()))
            .unwrap_err(),
        Error::Cancelled
    );
}
