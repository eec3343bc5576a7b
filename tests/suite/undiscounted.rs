//! Total reward, reaching and reward until a target, against all deterministic policies in fractions.

use mdp_core::{Error, Sense, Task};
use mdp_discount::{Objective, Solver, Structure};
use num_rational::BigRational;
use num_traits::{One, Zero};
use rand::RngExt;
use rayon::prelude::*;

use crate::models::*;
use crate::oracle::{Chain, Small, Total, assert_covers, best};

/// γ in {0, ½, 1} and rewards in {−1, 0, 1}, with odds that vary so that every kind of answer is common.
pub fn tiny(seed: u64, gammas: &[f64]) -> Lists {
    let mut random = generator(seed);
    let states = random.random_range(1..=5);
    let rewards = pick(
        &mut random,
        &[
            &[-1.0, 0.0, 1.0][..],
            &[-1.0, 0.0, 0.0, 0.0, 0.0, 1.0],
            &[-1.0, -1.0, -1.0, 0.0, 1.0],
            &[-1.0, 0.0],
            &[0.0, 0.0, 0.0, 1.0],
        ],
    );
    let endless = pick(&mut random, &[0.3, 0.7, 0.9]);
    // Certain moves make loops of zero mean likelier.
    let probabilities = pick(&mut random, &[dyadic, |_: &mut _| vec![1.0]]);
    Lists::random(&mut random, (states, if states < 5 { 3 } else { 2 }), probabilities, |random| {
        (pick(random, rewards), if random.random_bool(endless) { 1.0 } else { pick(random, gammas) })
    })
}

fn sense_of(seed: u64) -> Sense {
    if seed.is_multiple_of(2) { Sense::Maximize } else { Sense::Minimize }
}

fn oriented<T: crate::oracle::Exact>(sense: Sense, values: Vec<Total<T>>) -> Vec<Total<T>> {
    values.into_iter().map(|value| if sense == Sense::Minimize { value.negated() } else { value }).collect()
}

/// Checks one model, and counts it as finite, partly infinite or refused.
fn check_total(seed: u64) -> [usize; 3] {
    let (model, sense) = (tiny(seed, &[0.0, 0.5]), sense_of(seed));
    let (task, context) = (model.task(), (seed, &model));
    let exact = |policy: &[usize]| Chain::<Small>::of(&model, policy).totals();
    let optimum = oriented(sense, best(&model, |policy| oriented(sense, exact(policy))));

    let uniform = Chain::<Small>::mixed(&model, |_, _| 1.0).totals();
    match mdp_discount::evaluate(&task, &mdp_core::Policy::uniform(task.dynamics())) {
        Ok(found) => assert_covers(&found, &uniform, &context),
        Err(Error::NoSum { state } | Error::BothInfinities { state }) => {
            assert_eq!(uniform[state], Total::Undefined, "{context:?}")
        }
        Err(other) => panic!("{other} in {context:?}"),
    }
    match Solver::new().sense(sense).solve(&task) {
        Ok(found) => {
            let chosen = actions_of(found.policy());
            assert_covers(&found, &optimum, &context);
            assert_eq!(exact(&chosen), optimum, "{context:?}");
            let finite = optimum.iter().all(|value| matches!(value, Total::Finite(_)));
            for (state, earlier) in (0..chosen.len())
                .filter(|_| finite)
                .flat_map(|state| (0..chosen[state]).map(move |earlier| (state, earlier)))
            {
                let mut other = chosen.clone();
                other[state] = earlier;
                assert_ne!(
                    exact(&other),
                    optimum,
                    "state {state} passed over action {earlier} in {context:?}"
                );
            }
            [finite.into(), (!finite).into(), 0]
        }
        Err(Error::NoSum { state } | Error::BothInfinities { state }) => {
            assert_eq!(optimum[state], Total::Undefined, "{context:?}");
            [0, 0, 1]
        }
        Err(other) => panic!("{other} in {context:?}"),
    }
}

fn check_totals(models: u64) {
    let counts = (0..models)
        .into_par_iter()
        .map(check_total)
        .reduce(|| [0; 3], |a, b| std::array::from_fn(|kind| a[kind] + b[kind]));
    println!("finite, partly infinite, refused: {counts:?}");
    assert!(counts.iter().all(|&count| count as u64 > models / 100));
}

#[test]
fn total_reward_agrees_with_all_policies() {
    check_totals(4000);
}

#[test]
#[ignore = "takes minutes; run it with --release after changing the solver"]
fn total_reward_agrees_on_a_million_models() {
    check_totals(1_000_000);
}

/// The model in which state 0 ends everything, and entering it pays 1 if `prize`.
fn stopped(model: &Lists, prize: bool) -> Lists {
    model.map(|state, o| match (state, o.next) {
        (0, _) => Outcome { reward: f64::from(prize), gamma: 0.0, ..o },
        (_, next) => Outcome {
            reward: if prize { 0.0 } else { o.reward },
            gamma: if next == 0 { 1.0 } else { o.gamma },
            ..o
        },
    })
}

#[test]
fn reaching_and_reward_until_agree_with_all_policies() {
    (0..3000).into_par_iter().for_each(|seed| {
        let (model, sense) = (
            tiny(seed, &[0.0, 1.0, 1.0]).map(|_, o| Outcome { reward: o.reward.abs(), ..o }),
            sense_of(seed),
        );
        let (winning, paying) = (stopped(&model, true), stopped(&model, false));
        let reach = |policy: &[usize]| Chain::<Small>::of(&winning, policy).totals();
        let until = |policy: &[usize]| {
            let scored =
                |(total, chance)| if chance == Total::Finite(Small::one()) { total } else { Total::Infinity };
            Chain::<Small>::of(&paying, policy).totals().into_iter().zip(reach(policy)).map(scored).collect()
        };
        for (objective, exact) in [
            (Objective::Reach(vec![0]), &reach as &dyn Fn(&[usize]) -> Vec<_>),
            (Objective::Until(vec![0]), &until),
        ] {
            let (solver, context) =
                (Solver::new().objective(objective.clone()).sense(sense), (seed, objective, &model));
            let found = solver.solve(&model.task()).unwrap_or_else(|error| panic!("{error} in {context:?}"));
            let optimum = oriented(sense, best(&model, |policy| oriented(sense, exact(policy))));
            assert_covers(&found, &optimum, &context);
            assert_eq!(exact(&actions_of(found.policy())), optimum, "{context:?}");
            assert_covers(&solver.evaluate(&model.task(), found.policy()).unwrap(), &optimum, &context);
        }
    });
}

#[test]
fn tiny_exits_are_covered_by_the_bound() {
    (0..300).into_par_iter().for_each(|seed| {
        let mut random = generator(seed);
        let exit = 0.1_f64.powi(random.random_range(6..40));
        let mut model =
            Lists::random(&mut random, (3, 2), inexact, |random| (random.random_range(0.0..1.0), 1.0));
        model.0.iter_mut().flatten().for_each(|pair| {
            pair.push(Outcome {
                next: 0,
                probability: exit * random.random_range(1.0..2.0),
                reward: 0.0,
                gamma: 0.0,
            })
        });
        let exact = |policy: &[usize]| Chain::<BigRational>::of(&model, policy).totals();
        let found = mdp_discount::solve(&model.task()).unwrap_or_else(|error| panic!("{error} in {model:?}"));
        assert_covers(&found, &best(&model, exact), &model);
        assert_covers(&found, &exact(&actions_of(found.policy())), &model);
    });
}

/// From the middle, step left with probability `left[action]`; then fall back to the middle with probability ½
/// at every step towards either end (Haddad and Monmege, 2018).
fn haddad_monmege(half: usize, left: &[f64]) -> Task {
    let model = Lists::from_fn(2 * half + 1, left.len(), |s, a| match s {
        _ if s == half => vec![(s - 1, left[a], 1.0, 1.0), (s + 1, 1.0 - left[a], 1.0, 1.0)],
        _ if s == 0 || s == 2 * half => vec![(s, 1.0, 0.0, 1.0)],
        _ => vec![(if s < half { s - 1 } else { s + 1 }, 0.5, 1.0, 1.0), (half, 0.5, 1.0, 1.0)],
    });
    model.task()
}

#[test]
fn stiff_chains_are_exact_with_and_without_choices() {
    for (half, left, sense, expected) in [
        (100, &[0.7][..], Sense::Maximize, 0.7),
        (1100, &[0.7], Sense::Maximize, 0.7),
        (100, &[0.5, 0.7, 0.6], Sense::Maximize, 0.7),
        (100, &[0.7, 0.5], Sense::Minimize, 0.5),
    ] {
        let found = Solver::new()
            .objective(Objective::Reach(vec![0]))
            .sense(sense)
            .solve(&haddad_monmege(half, left))
            .unwrap();
        assert!(
            (found.value(half) - expected).abs() < 1e-12 && found.error_bound() < 1e-9,
            "{half} {left:?}"
        );
    }
    let steps =
        Solver::new().objective(Objective::Until(vec![0, 200])).solve(&haddad_monmege(100, &[0.7])).unwrap();
    assert!((steps.value(100) / (3.0 * 2_f64.powi(99) - 2.0) - 1.0).abs() < 1e-12);
}

#[test]
fn tiny_probabilities_are_right_to_a_share_of_themselves() {
    // Gambler's ruin against the odds: (3ˢ − 1) / (3ⁿ − 1).
    let n = 300;
    let walk = Lists::from_fn(n + 1, 2, |s, a| {
        if s % n == 0 {
            vec![(s, 1.0, 0.0, 1.0)]
        } else {
            vec![(s + 1, [0.125, 0.25][a], 0.0, 1.0), (s - 1, [0.875, 0.75][a], 0.0, 1.0)]
        }
    });
    let found = Solver::new().objective(Objective::Reach(vec![n])).solve(&walk.task()).unwrap();
    for s in 1..n {
        assert!(
            (found.value(s) * (3_f64.powi(n as i32) - 1.0) / (3_f64.powi(s as i32) - 1.0) - 1.0).abs() < 1e-6
        );
    }
}

#[test]
fn a_mean_reward_that_only_rounding_keeps_from_zero_is_refused() {
    let gamble = |p: f64, win: f64| {
        Task::from_outcomes([(0, 0, 0, p, win, 1.0), (0, 0, 0, 1.0 - p, -1.0, 1.0)]).unwrap()
    };
    assert_eq!(mdp_discount::solve(&gamble(0.1, 9.0)).unwrap_err(), Error::NoSum { state: 0 });
    assert!(mdp_discount::solve(&gamble(0.25, 3.0)).unwrap().value(0).is_zero());
}

#[test]
fn a_profitable_loop_before_the_target_has_no_best_policy() {
    let task =
        Task::from_outcomes([(0, 0, 0, 1.0, 0.0, 1.0), (1, 0, 1, 1.0, -1.0, 1.0), (1, 1, 0, 1.0, 5.0, 1.0)])
            .unwrap();
    let found = Solver::new().objective(Objective::Until(vec![0])).sense(Sense::Minimize).solve(&task);
    assert_eq!(found.unwrap_err(), Error::Unbounded { state: 1 });
}

#[test]
fn the_structure_says_whether_every_policy_is_discounted() {
    for seed in 0..500 {
        let model = tiny(seed, &[0.0, 0.5]);
        let counting = model.map(|_, o| Outcome { reward: 1.0, ..o });
        let lifetimes = best(&counting, |policy| Chain::<Small>::of(&counting, policy).totals());
        assert_eq!(
            Structure::of(&model.task()).unwrap().is_always_discounted(),
            !lifetimes.contains(&Total::Infinity),
            "{model:?}"
        );
    }
}

#[test]
fn the_first_action_is_kept_wherever_a_later_change_makes_it_arrive() {
    [18256, 66596, 795363, 814523, 954284].into_iter().for_each(|seed| _ = check_total(seed));
}

#[test]
fn the_least_chance_of_a_gambler_is_right_to_a_share_of_itself() {
    let game = mdp_core::Dynamics::from_fn(101, 51, |fortune, stake| {
        let may_bet = (1..=fortune.min(100 - fortune)).contains(&stake);
        may_bet.then(|| [(fortune + stake, 0.4), (fortune - stake, 0.6)]).into_iter().flatten()
    });
    let solver = Solver::new().objective(Objective::Reach(vec![100])).sense(Sense::Minimize);
    let found = solver.solve(&Task::new(&game.unwrap()).build().unwrap()).unwrap();
    assert!((found.value(1) / (0.5 / (1.5_f64.powi(100) - 1.0)) - 1.0).abs() < 1e-6);
}

#[test]
fn rewards_until_a_target_may_cancel() {
    let task =
        Task::from_outcomes([(0, 0, 1, 1.0, -1.0, 1.0), (1, 0, 2, 1.0, 1.0, 1.0), (2, 0, 2, 1.0, 0.0, 1.0)])
            .unwrap();
    assert_eq!(
        Solver::new().objective(Objective::Until(vec![2])).solve(&task).unwrap().values(),
        [0.0, 1.0, 0.0]
    );
}
