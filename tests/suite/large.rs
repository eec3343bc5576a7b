//! Models large enough for the iterative solvers and for threads.

use mdp_core::{Distribution, Dynamics, Policy, Task, Tolerance};
use mdp_discount::{Method, Objective, Solver};
use mdp_horizon::Horizon;
use num_rational::BigRational;
use proptest::prelude::*;
use rand::RngExt;

use crate::models::*;
use crate::oracle::{Exact, Total, assert_covers};

proptest! {
    #![proptest_config(seeded(3))]

    #[test]
    fn one_and_two_threads_give_the_same_bits(seed: u64) {
        for task in [garnet(9000, 0.99, seed).task(), grid(100, 0.999, seed).task(), grid(100, 1.0, seed).task()] {
            let uniform = Policy::uniform(task.dynamics());
            let answers = || {
                let (best, plan) = (mdp_discount::solve(&task).unwrap(), Horizon::new(&task, 20).plan().unwrap());
                let values = [(**best).clone(), (**plan).clone(), mdp_discount::evaluate(&task, &uniform).unwrap().into_values()];
                (values, best.policy().clone(), plan.schedule().clone())
            };
            prop_assert!(on_threads(1, answers) == on_threads(2, answers));
        }
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    /// With rewards v(s) − γ v(s′) less a loss that one action is spared, the optimal values are v exactly.
    #[test]
    fn the_iterative_solvers_cover_planted_values(seed: u64, shape in 0..3, digits in 2..10) {
        let mut random = generator(seed);
        let gamma = pick(&mut random, &[0.5, 1.0 - 1.0 / 64.0, 1.0 - 1.0 / 65536.0]);
        let base = [garnet(400, gamma, seed), grid(20, gamma, seed), grid(20, 1.0, seed)][shape as usize].clone();
        let v: Vec<f64> = (0..400).map(|_| f64::from(random.random_range(-1000..1000))).collect();
        let mut model = base.map(|s, o| Outcome { reward: v[s] - o.gamma * v[o.next], ..o });
        for (s, actions) in model.0.iter_mut().enumerate() {
            // On the grids the spared action heads for the goal, so that it ends.
            let spared = if s % 20 < s / 20 { 1 } else { 2 };
            for (_, pair) in actions.iter_mut().enumerate().filter(|&(a, _)| a != spared) {
                let loss = 0.5_f64.powi(random.random_range(0..12));
                pair.iter_mut().for_each(|o| o.reward -= loss);
            }
        }
        let found = Solver::new().tolerance(Tolerance::OfLargest(0.1_f64.powi(digits))).solve(&model.task()).unwrap();
        assert_covers(&found, &v.iter().map(|&v| Total::Finite(BigRational::of(v))).collect::<Vec<_>>(), &seed);
    }
}

#[test]
fn the_three_methods_agree() {
    for task in [garnet(300, 0.95, 1).task(), grid(15, 0.99, 1).task(), grid(15, 1.0, 1).task()] {
        let automatic = mdp_discount::solve(&task).unwrap();
        for method in [Method::ValueIteration, Method::PolicyIteration] {
            let found = Solver::new().method(method).solve(&task).unwrap();
            assert_close(found.values(), automatic.values(), found.error_bound() + automatic.error_bound());
            assert_eq!(found.policy(), automatic.policy());
        }
    }
}

#[test]
fn the_first_action_wins_the_ties_of_a_symmetric_grid() {
    for gamma in [0.99, 1.0] {
        let task = grid(30, gamma, 0).task().edit().with_reward(-1.0).build().unwrap();
        let (best, plan) = (mdp_discount::solve(&task).unwrap(), Horizon::new(&task, 100).plan().unwrap());
        // On the diagonal, right (1) and down (2) are equally good.
        assert!((0..29).all(|i| best.action(31 * i) == Some(1) && plan.action(0, 31 * i) == Some(1)));
    }
}

/// In its own numbering the grid is stored by diagonals, and in a scattered one it is reordered.
#[test]
fn many_steps_of_a_policy_match_a_plain_loop_in_any_numbering() {
    let (side, steps) = (175, 41);
    let (states, plain) = (side * side, grid(side, 0.99, 3));
    for stride in [1, 7919] {
        let place = |state: usize| state * stride % states;
        let mut model = plain.clone();
        for (state, actions) in
            plain.map(|_, o| Outcome { next: place(o.next), ..o }).0.into_iter().enumerate()
        {
            model.0[place(state)] = actions;
        }
        let (task, share) = (model.task(), |s: usize, a: usize| [0.1, 0.2, 0.7, 0.0][(s + a) % 4]);
        let policy = Policy::stochastic(task.dynamics(), share).unwrap();
        let mut v = vec![0.0; states];
        for _ in 0..steps {
            let q = |pair: &[Outcome]| {
                pair.iter().map(|o| o.probability * (o.reward + o.gamma * v[o.next])).sum::<f64>()
            };
            v = (0..states).map(|s| (0..4).map(|a| share(s, a) * q(&model.0[s][a])).sum()).collect();
        }
        let horizon = Horizon::new(&task, steps);
        let found = horizon.evaluate(&policy).unwrap();
        assert_close(found.values(), &v, 1e-11);
        // Action values use the second stage's values, and a comparison those of every stage.
        let q = found.action_values().unwrap();
        let means: Vec<f64> =
            (0..states).map(|s| (0..4).map(|a| share(s, a) * q.get(s, a).unwrap()).sum()).collect();
        assert_close(&means, &v, 1e-11);
        let start = Distribution::point(states, place(side + 1)).unwrap();
        let same = horizon.compare(&task, Some(&policy.into()), &start).unwrap();
        assert_close(&same.gap_by_stage, &vec![0.0; steps], 1e-11);
    }
}

#[test]
fn a_long_path_needs_no_stack() {
    let n = 500_000;
    let path = Dynamics::from_fn(n + 1, 2, |s, a| (s < n).then_some((s + a, 1.0))).unwrap();
    let task = Task::new(&path).reward(|t| -0.1 * t.action as f64).build().unwrap();
    assert_eq!(mdp_discount::solve(&task).unwrap().value(0), 0.0);
    let arriving = Solver::new()
        .objective(Objective::Until(vec![n]))
        .sense(mdp_core::Sense::Minimize)
        .solve(&task)
        .unwrap();
    assert!((arriving.value(0) + 0.1 * n as f64).abs() <= arriving.error_bound() + 1e-10);
}

#[test]
fn a_random_walk_that_may_wait_has_its_closed_form() {
    // A fair walk from s leaves 0..n after s(n − s) steps, at n with probability s/n.
    let n = 20_000;
    let walk = Dynamics::from_fn(n + 1, 2, |s, a| match (s % n, a) {
        (0, _) => vec![],
        (_, 0) => vec![(s, 1.0)],
        _ => vec![(s - 1, 0.5), (s + 1, 0.5)],
    });
    let task = Task::new(&walk.unwrap()).with_reward(-1.0).build().unwrap();
    let (steps, chance) = (
        mdp_discount::solve(&task).unwrap(),
        Solver::new().objective(Objective::Reach(vec![n])).solve(&task).unwrap(),
    );
    assert_close(
        steps.values(),
        &(0..=n).map(|s| -((s * (n - s)) as f64)).collect::<Vec<_>>(),
        steps.error_bound(),
    );
    assert_close(
        chance.values(),
        &(0..=n).map(|s| s as f64 / n as f64).collect::<Vec<_>>(),
        chance.error_bound() + 1e-16,
    );
}

/// Saving: an action picks the next wealth, and income follows a chain of its own.
fn savings(levels: usize, regimes: usize, by_outcome: bool) -> Task {
    let dynamics = mdp_core::Dynamics::from_fn(levels * regimes, levels, |state, saved| {
        let chance = move |regime| if regime == state % regimes { 0.6 } else { 0.4 / (regimes - 1) as f64 };
        (0..regimes)
            .map(move |regime| (saved * regimes + regime, chance(regime)))
            .filter(move |_| saved <= state / regimes + 3)
    })
    .unwrap();
    let spent = |t: mdp_core::Transition| (t.state / regimes + 4 + t.state % regimes - t.action) as f64;
    let gamma = |t: mdp_core::Transition| {
        0.9 + if by_outcome { 0.01 * ((t.state + t.next) % regimes) as f64 } else { 0.0 }
    };
    Task::new(&dynamics).reward(|t| spent(t).ln() + 0.02 * t.action as f64).discount(gamma).build().unwrap()
}

#[test]
fn rows_that_repeat_give_the_answers_of_the_whole_table() {
    for task in [savings(80, 5, false), savings(80, 5, true)] {
        let backup = |v: &[f64]| {
            let q = |state, pair| {
                let outcomes = task.dynamics().transitions_of(state, pair);
                outcomes
                    .map(|t| t.probability * (task.reward().at(t) + task.gamma(t) * v[t.next]))
                    .sum::<f64>()
            };
            let best = |state| {
                task.dynamics().actions().pairs(state).map(|pair| q(state, pair)).fold(f64::MIN, f64::max)
            };
            (0..v.len()).map(best).collect::<Vec<f64>>()
        };
        let best = mdp_discount::solve(&task).unwrap();
        assert_close(&backup(best.values()), best.values(), 1e-7);
        let planned = mdp_horizon::Horizon::new(&task, 9).plan().unwrap();
        assert_close(planned.values(), &(0..9).fold(vec![0.0; 400], |v, _| backup(&v)), 1e-12);
    }
}

/// Steps that mostly lead on by one and sometimes start again, beside a graph in which every action is sure.
#[test]
fn protocols_and_sure_steps_agree_with_value_iteration() {
    for seed in 0..6 {
        let mut random = generator(seed);
        let protocol = Lists::from_fn(600, 2, |s, _| {
            let (onward, cost) = ((s + random.random_range(1..4)).min(599), -random.random_range(0.1..1.0));
            let retry = if s % 50 == 49 { 0.25 } else { 0.0 };
            [(onward, 1.0 - retry, cost, f64::from(onward != 599)), (s / 100 * 100, retry, cost, 1.0)]
        });
        let sure = Lists::from_fn(600, 3, |_, _| [(random.random_range(0..600), 1.0, random.random(), 0.97)]);
        for task in [protocol.task(), sure.task()] {
            let (quick, plain) = (
                mdp_discount::solve(&task).unwrap(),
                Solver::new().method(Method::ValueIteration).solve(&task).unwrap(),
            );
            assert_close(quick.values(), plain.values(), quick.error_bound() + plain.error_bound());
        }
    }
}
