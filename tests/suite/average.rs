//! Gain and bias against all deterministic policies in fractions.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};

use mdp_core::{Policy, Sense, Task, Watch};
use mdp_discount::Solver;
use num_traits::ToPrimitive;
use rayon::prelude::*;

use crate::models::*;
use crate::oracle::{Chain, Exact, Small, Total, assert_covers, best};
use crate::undiscounted::tiny;

#[test]
fn gain_and_bias_agree_with_all_policies() {
    (0..2000).into_par_iter().for_each(|seed| {
        let (model, sign) =
            (tiny(seed, &[0.0, 1.0, 1.0, 1.0]), Small::of(if seed % 2 == 0 { 1.0 } else { -1.0 }));
        let solver = Solver::new().sense(if seed % 2 == 0 { Sense::Maximize } else { Sense::Minimize });
        let signed = |gains: Vec<Small>| gains.into_iter().map(|gain| gain * sign).collect::<Vec<_>>();
        let optimum = signed(best(&model, |policy| signed(Chain::of(&model, policy).gains())));
        let found =
            solver.solve_average(&model.task()).unwrap_or_else(|error| panic!("{error} in {model:?}"));
        assert_covers(&found, &optimum.iter().copied().map(Total::Finite).collect::<Vec<_>>(), &model);
        let chain = Chain::<Small>::of(&model, &actions_of(found.policy()));
        assert_eq!(chain.gains(), optimum, "{model:?}");

        // The bias is the one solution of g + h = r + P h whose long-run mean is zero.
        let bias = solver.bias(&found).unwrap_or_else(|error| panic!("{error} in {model:?}"));
        let real = |x: &Small| x.to_f64().unwrap();
        let times_bias =
            |row: &[Small]| row.iter().zip(bias.values()).map(|(weight, h)| real(weight) * h).sum::<f64>();
        let states = 0..optimum.len();
        let limit: Vec<Vec<Small>> = states
            .clone()
            .map(|to| {
                chain.with_rewards(states.clone().map(|s| Small::of(f64::from(s == to))).collect()).gains()
            })
            .collect();
        for s in states {
            let mean = times_bias(&limit.iter().map(|column| column[s]).collect::<Vec<_>>());
            let balance =
                real(&chain.rewards[s]) + times_bias(&chain.weights[s]) - real(&optimum[s]) - bias.value(s);
            assert_close(&[mean, balance], &[0.0; 2], 2.0 * bias.error_bound() + 1e-14);
        }
    });
}

#[test]
fn a_nearly_decomposable_chain_has_its_exact_gain() {
    let task = Task::from_outcomes([
        (0, 0, 0, 1.0, 4.0, 1.0),
        (0, 0, 1, 1e-17, 4.0, 1.0),
        (1, 0, 1, 1.0, 8.0, 1.0),
        (1, 0, 0, 3e-17, 8.0, 1.0),
    ])
    .unwrap();
    assert_close(Solver::new().solve_average(&task).unwrap().values(), &[5.0, 5.0], 1e-9);
}

#[test]
fn a_long_queue_has_its_closed_form_gain() {
    // A birth-death chain with load ρ = 0.8 holds ρ / (1 − ρ) customers on average.
    let n = 3000;
    let task = Lists::from_fn(n, 2, |s, a| {
        [
            ((s + 1).min(n - 1), 4.0 / 9.0, s as f64 + a as f64, 1.0),
            (s.saturating_sub(1), 5.0 / 9.0, s as f64 + a as f64, 1.0),
        ]
    })
    .task();
    let solver = Solver::new().sense(Sense::Minimize);
    let best = solver.solve_average(&task).unwrap();
    assert_close(best.values(), &vec![4.0; n], 1e-6);
    assert!(solver.bias(&best).unwrap().value(n - 1) > 1e7);
    assert_close(
        solver.evaluate_average(&task, &Policy::uniform(task.dynamics())).unwrap().values(),
        &vec![4.5; n],
        1e-6,
    );
}

#[test]
fn a_long_cycle_is_periodic_and_has_a_gain() {
    let task = Lists::from_fn(1000, 1, |s, _| [((s + 1) % 1000, 1.0, s as f64, 1.0)]).task();
    assert_close(Solver::new().solve_average(&task).unwrap().values(), &[499.5; 1000], 1e-6);
}

/// Iteration alone takes a number of passes that grows with the length of the walk.
#[test]
fn a_long_walk_is_solved_in_few_passes() {
    let n = 5000;
    let reward = |s: usize| (s as f64).sin() + s as f64 / n as f64;
    let task = Lists::from_fn(n, 1, |s, _| {
        [(s + 1).min(n - 1), s.saturating_sub(1)].map(|next| (next, 0.5, reward(s), 1.0))
    })
    .task();
    let passes = AtomicUsize::new(0);
    let count = |_| {
        if passes.fetch_add(1, Ordering::Relaxed) < 10_000 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    };
    let solver = Solver::new().watch(Watch::new(&count));
    let found = solver.solve_average(&task).unwrap();
    assert_close(found.values(), &vec![(0..n).map(reward).sum::<f64>() / n as f64; n], 1e-9);
    // At the wall, h(0) = r − g + (h(0) + h(1)) / 2.
    let bias = solver.bias(&found).unwrap();
    assert_close(
        &[bias.value(0) - bias.value(1)],
        &[2.0 * (reward(0) - found.value(0))],
        2.0 * bias.error_bound() + 1e-8,
    );
}

/// Mass gathers at first in each well, but the shallow ones drain for good.
#[test]
fn the_bias_of_a_slope_with_wells_is_found() {
    let n = 3000;
    let down = |s: usize| match s {
        _ if s % 300 >= 290 => 0.4,
        ..300 => 0.55,
        _ => 0.7,
    };
    let task = Lists::from_fn(n, 1, |s, _| {
        let reward = (s as f64).sin();
        [(s.saturating_sub(1), down(s), reward, 1.0), ((s + 1).min(n - 1), 1.0 - down(s), reward, 1.0)]
    })
    .task();
    let found = Solver::new().solve_average(&task).unwrap();
    let bias = Solver::new().bias(&found).unwrap();
    for s in 1..n - 1 {
        let onward = down(s) * bias.value(s - 1) + (1.0 - down(s)) * bias.value(s + 1);
        let error = 2.0 * bias.error_bound() + 1e-8;
        assert_close(&[bias.value(s)], &[(s as f64).sin() - found.value(s) + onward], error);
    }
}
