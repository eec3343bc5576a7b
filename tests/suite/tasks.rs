//! Kinds of discount, many tasks at once, conversions and the choice of ε.

use mdp_core::{Discount, Dynamics, Error, Policy, Signal, Task};
use mdp_discount::{EPSILON_RESOLUTION, Prediction, Solver, evaluate, solve};
use num_rational::BigRational;
use rand::RngExt;

use crate::models::*;
use crate::oracle::{Chain, assert_covers};

#[test]
fn each_kind_of_discount_has_its_closed_form() {
    let cycle = Dynamics::from_fn(2, 1, |s, _| [(1 - s, 1.0)]).unwrap();
    // With the discounts a out of state 0 and b out of state 1, a reward of 1 is worth (1 + a) / (1 − ab).
    let discounts = [
        (Discount::constant(0.5), 0.5, 0.5),
        (Discount::state_based(vec![0.25, 0.75]), 0.75, 0.25),
        (Discount::hard_termination(&cycle, 0.9, |t| t.next == 0), 0.9, 0.0),
        (Discount::soft_termination(&cycle, 1.0, 0.1, |t| t.next == 0), 1.0, 0.1),
        (Discount::random(&cycle, |t| [(1.0, 0.5), (0.2 * t.state as f64, 0.5)]).unwrap(), 0.5, 0.6),
        (Discount::by_duration(&cycle, 0.9, |t| [3.0, 0.0][t.state]).unwrap(), 0.729, 1.0),
    ];
    for (discount, a, b) in discounts {
        let task = Task::new(&cycle).with_reward(1.0).with_discount(discount).build().unwrap();
        assert_close(&[solve(&task).unwrap().value(0)], &[(1.0 + a) / (1.0 - a * b)], 1e-13);
    }
    assert!(
        Discount::random(&cycle, |_| [(1.5, 0.5), (0.0, 0.5)]).is_err()
            && Discount::by_duration(&cycle, 0.9, |_| -1.0).is_err()
    );
}

#[test]
fn shared_passes_cover_the_exact_values() {
    for seed in 0..12 {
        let mut random = generator(seed);
        let model = Lists::random(&mut random, (4, 2), inexact, |_| (0.0, 1.0));
        let (dynamics, usual) = (model.task().dynamics().clone(), model.mixture(&mut random));
        let usual_policy = stochastic(&model.task(), &usual);
        let (mut questions, mut exact) = (Vec::new(), Vec::new());
        for index in 0..20 {
            let table =
                |random: &mut _| [(); 4].map(|()| [(); 4].map(|()| pick(random, &[0.0, 0.5, 0.95, 0.95])));
            let (rewards, gammas, by_arrival) = (table(&mut random), table(&mut random), index % 3 != 0);
            let from = |state: usize| if by_arrival { 0 } else { state };
            let task = match by_arrival {
                true => Task::new(&dynamics)
                    .with_reward(Signal::per_next_state(rewards[0].into()))
                    .with_discount(Discount::state_based(gammas[0].into())),
                false => Task::new(&dynamics)
                    .reward(|t| rewards[t.state][t.next])
                    .discount(|t| gammas[t.state][t.next]),
            };
            let (task, mixture) = (
                task.build().unwrap(),
                if index % 4 == 3 { model.mixture(&mut random) } else { usual.clone() },
            );
            questions.push((
                task.clone(),
                if index % 4 == 3 { stochastic(&task, &mixture) } else { usual_policy.clone() },
            ));
            let lists = model.map(|s, o| Outcome {
                reward: rewards[from(s)][o.next],
                gamma: gammas[from(s)][o.next],
                ..o
            });
            exact.push(Chain::<BigRational>::mixed(&lists, |s, a| mixture[s][a]).totals());
        }
        Solver::new()
            .evaluate_all(&questions)
            .unwrap()
            .iter()
            .zip(exact)
            .for_each(|(found, exact)| assert_covers(found, &exact, &seed));
    }
}

#[test]
fn shared_passes_agree_with_single_solves_on_any_number_of_threads() {
    for model in [garnet(2500, 1.0, 1), grid(25, 1.0, 1)] {
        let (dynamics, mut random) = (model.task().dynamics().clone(), generator(2));
        let (uniform, n) = (Policy::uniform(&dynamics), dynamics.state_count());
        let question = |index: usize| {
            let goals: Vec<bool> = (0..n).map(|_| index != 5 && random.random_bool(0.05)).collect();
            let gamma = [0.9, 1.0, 0.99][(index + 2) % 3];
            let discount = match index % 2 {
                0 => {
                    Discount::state_based(goals.iter().map(|&goal| if goal { 0.0 } else { gamma }).collect())
                }
                _ => Discount::hard_termination(&dynamics, gamma, |t| goals[t.state] && t.action == 0),
            };
            (
                Task::new(&dynamics)
                    .reward(|t| 1.0 + t.action as f64)
                    .with_discount(discount)
                    .build()
                    .unwrap(),
                uniform.clone(),
            )
        };
        let questions: Vec<_> = (0..21).map(question).collect();
        let all = on_threads(2, || Solver::new().evaluate_all(&questions).unwrap());
        assert!(all == on_threads(1, || Solver::new().evaluate_all(&questions).unwrap()));
        assert_eq!(all[5].value(0), f64::INFINITY);
        for (found, (task, policy)) in all.iter().zip(&questions) {
            let alone = evaluate(task, policy).unwrap();
            assert_close(found.values(), alone.values(), found.error_bound() + alone.error_bound());
        }
    }
}

#[test]
fn ten_thousand_tasks_stream_through() {
    let dynamics = Dynamics::from_fn(10, 1, |s, _| [((s + 1) % 10, 1.0)]).unwrap();
    let question = |index: usize| {
        Ok((
            Task::new(&dynamics).with_reward(index as f64).with_discount(0.5).build()?,
            Policy::uniform(&dynamics),
        ))
    };
    let mut answered = 0;
    let answer = |index: usize, values: mdp_core::Result<mdp_core::Values>| {
        assert!(index == answered && (values?.value(3) - 2.0 * index as f64).abs() < 1e-3);
        answered += 1;
        Ok::<_, Error>(())
    };
    Solver::new().evaluate_each(10_000, question, answer).unwrap();
    assert_eq!(answered, 10_000);
}

#[test]
fn conversions_keep_values_policies_and_the_stationary_distribution() {
    for seed in 0..60 {
        let mut random = generator(seed);
        let mut model = Lists::random(
            &mut random,
            (5, 3),
            |_| vec![0.5, 0.25, 0.25],
            |random| (random.random_range(-1.0..1.0), pick(random, &[0.0, 0.1, 0.9])),
        );
        model.0.iter_mut().enumerate().for_each(|(s, actions)| actions[0][0].next = (s + 1) % 5);
        let task = model.task();
        let (best, state_based, constant) = (
            solve(&task).unwrap(),
            mdp_discount::to_state_based(&task, 0).unwrap().task,
            mdp_discount::to_constant(&task, 0).unwrap(),
        );
        assert!(
            matches!(state_based.discount().signal(), Signal::PerNextState(_))
                && matches!(constant.discount().signal(), Signal::Constant(_))
        );
        assert!(state_based.dynamics().state_count() <= 3 * 25 + 5 && constant.dynamics().state_count() == 6);
        for converted in [&state_based, &constant] {
            let found = solve(converted).unwrap();
            assert_close(&found.values()[..5], best.values(), 1e-7);
            assert_eq!(actions_of(found.policy())[..5], actions_of(best.policy()));
        }
        let stationary = |task: &Task| {
            Prediction::new(task, &Policy::uniform(task.dynamics())).stationary().unwrap().values()[..5]
                .to_vec()
        };
        let kept = stationary(&state_based);
        assert_close(
            &kept.iter().map(|d| d / kept.iter().sum::<f64>()).collect::<Vec<_>>(),
            &stationary(&task),
            1e-12,
        );
    }
}

#[test]
fn the_ranges_of_epsilon_have_their_closed_form() {
    // Ending at 1 and restarting in a barren state is worth 1; ending at 0.8 before a state worth 2 is worth 0.8 + 2ε.
    let task = Task::from_outcomes([
        (0, 0, 1, 1.0, 1.0, 0.0),
        (0, 1, 2, 1.0, 0.8, 0.0),
        (1, 0, 1, 1.0, 0.0, 0.5),
        (2, 0, 2, 1.0, 1.0, 0.5),
    ])
    .unwrap();
    let ranges = Solver::new().epsilon_ranges(&task, 0.5).unwrap();
    assert_eq!(ranges.iter().map(|range| range.policy.action(0)).collect::<Vec<_>>(), [Some(0), Some(1)]);
    assert_close(&[ranges[0].from, ranges[0].to, ranges[1].to], &[0.0, 0.1, 0.5], EPSILON_RESOLUTION);
    assert_close(
        &[ranges[1].hard_values.value(0), ranges[1].bias, ranges[1].bias_bound],
        &[0.8, 1.0, 1.0],
        1e-9,
    );
}

#[test]
fn each_range_of_epsilon_is_optimal_throughout() {
    let mut most = 0;
    for seed in 0..25 {
        let model = Lists::random(&mut generator(seed), (8, 3), dyadic, |random| {
            (random.random_range(0.0..1.0), pick(random, &[0.0, 0.9]))
        });
        let ranges = Solver::new().epsilon_ranges(&model.task(), 0.9).unwrap();
        most = most.max(ranges.len());
        assert!(ranges.windows(2).all(|two| two[0].to == two[1].from && two[0].policy != two[1].policy));
        for (range, share) in
            ranges.iter().flat_map(|range| [0.01, 0.3, 0.7, 0.99].map(|share| (range, share)))
        {
            let epsilon = range.from + share * (range.to - range.from);
            let soft = model
                .map(|_, o| Outcome { gamma: if o.gamma == 0.0 { epsilon } else { o.gamma }, ..o })
                .task();
            assert_close(
                evaluate(&soft, &range.policy).unwrap().values(),
                solve(&soft).unwrap().values(),
                1e-5,
            );
            assert!(range.bias <= range.bias_bound + 1e-9);
        }
    }
    assert!(most > 3);
}
