//! Options against closed forms, and against simulation in four rooms.

use mdp_core::{Discount, Dynamics, Error, Fault, Policy, Signal, Task};
use mdp_discount::{MarkovOption, Primitives, Solver, evaluate, solve, with_options};
use rand::RngExt;

use crate::models::*;

#[test]
fn a_geometric_option_has_its_closed_form() {
    let (gamma, beta) = (0.9, 0.25);
    let base = Task::from_outcomes([(0, 0, 0, 1.0, 2.0, gamma)]).unwrap();
    let option = MarkovOption::new(Policy::uniform(base.dynamics()), vec![beta], vec![0]).unwrap();
    let model = Solver::new().option_model(&base, &option).unwrap();
    let (found, going_on) = (&model.outcomes[0], 1.0 - gamma * (1.0 - beta));
    assert_close(
        &[found.reward, found.duration, found.next[0].1],
        &[2.0 / going_on, 1.0 / beta, gamma * beta / going_on],
        1e-13,
    );
    assert_close(
        evaluate(&option.task(&base).unwrap(), option.policy()).unwrap().values(),
        &[found.reward],
        1e-13,
    );
}

#[test]
fn an_undiscounted_option_is_the_gamblers_ruin() {
    let walk = Dynamics::from_fn(11, 1, |s, _| [(s.saturating_sub(1), 0.5), ((s + 1).min(10), 0.5)]).unwrap();
    let (base, policy) = (Task::new(&walk).with_reward(-1.0).build().unwrap(), Policy::uniform(&walk));
    let option = MarkovOption::new(
        policy.clone(),
        (0..11).map(|s| f64::from(s % 10 == 0)).collect(),
        (1..10).collect(),
    )
    .unwrap();
    let model = Solver::new().option_model(&base, &option).unwrap();
    for found in &model.outcomes {
        let s = found.state as f64;
        assert_close(
            &[found.duration, -found.reward, found.next[0].1, found.next[1].1],
            &[s * (10.0 - s), s * (10.0 - s), 1.0 - s / 10.0, s / 10.0],
            model.error_bound + 1e-15,
        );
    }
    // Nothing may leak from the semi-Markov model that does not leak from the base.
    assert_eq!(
        solve(&with_options(&base, &[model], 1, Primitives::WhereNoOption).unwrap()).unwrap().value(3),
        f64::NEG_INFINITY
    );

    let endless = Solver::new()
        .option_model(&base, &MarkovOption::new(policy, vec![0.0; 11], vec![4]).unwrap())
        .unwrap();
    assert_eq!(endless.outcomes[0].duration, f64::INFINITY);
    assert_eq!(
        with_options(&base, &[endless], 1, Primitives::Everywhere).unwrap_err(),
        Fault::NeverStops.at_pair(4, 1)
    );
}

#[test]
fn hallway_options_agree_with_simulation_and_keep_the_optimal_values() {
    let rooms = mdp_tools::examples::build("four-rooms").unwrap();
    let base = rooms
        .task(None, Some(0.9))
        .unwrap()
        .edit()
        .reward(|t| rooms.columns.rewards[""].at(t) - 0.01)
        .build()
        .unwrap();
    let (hallways, n, mut random) =
        (rooms.states_named("hallways").unwrap(), rooms.states.len(), generator(1));
    let to_hallway = |&goal: &usize| {
        let subgoal = base
            .edit()
            .reward(|t| f64::from(t.next == goal))
            .discount(|t| base.gamma(t) * if hallways.contains(&t.next) { 0.0 } else { 0.95 });
        Solver::new().subgoal_option(&base, &subgoal.build().unwrap()).unwrap()
    };
    let options: Vec<MarkovOption> = hallways.iter().map(to_hallway).collect();
    let models: Vec<_> =
        options.iter().map(|option| Solver::new().option_model(&base, option).unwrap()).collect();
    for (option, found) in options
        .iter()
        .zip(&models)
        .flat_map(|(option, model)| [0, 57].map(|state| (option, &model.outcomes[state])))
    {
        let (runs, mut reward, mut duration, mut next) = (20_000, 0.0, 0.0, vec![0.0; n]);
        for _ in 0..runs {
            let (mut state, mut weight) = (found.state, 1.0 / f64::from(runs));
            while weight > 0.0 {
                let t =
                    base.dynamics().draw(state, option.policy().draw(state, 0.0).unwrap(), random.random());
                (reward, duration, weight, state) = (
                    reward + weight * base.reward().at(t),
                    duration + 1.0 / f64::from(runs),
                    weight * base.gamma(t),
                    t.next,
                );
                if random.random_bool(option.beta()[state]) {
                    next[state] += std::mem::take(&mut weight);
                }
            }
        }
        found.next.iter().for_each(|&(state, weight)| next[state] -= weight);
        assert_close(&[reward, duration / found.duration], &[found.reward, 1.0], 0.015);
        assert_close(&next, &vec![0.0; n], 0.01);
    }
    let (best, with_both) = (
        solve(&base).unwrap(),
        solve(&with_options(&base, &models, 4, Primitives::Everywhere).unwrap()).unwrap(),
    );
    assert_close(with_both.values(), best.values(), 1e-7);
    let alone = solve(&with_options(&base, &models, 4, Primitives::WhereNoOption).unwrap()).unwrap();
    assert!(
        (0..n).all(|state| alone.action(state) >= Some(4) && alone.value(state) <= best.value(state) + 1e-7)
    );
}

#[test]
fn a_task_whose_stopping_depends_on_the_action_is_no_option() {
    let dynamics = Dynamics::from_fn(1, 2, |_, _| [(0, 1.0)]).unwrap();
    let base = Task::new(&dynamics).with_discount(0.9).build().unwrap();
    let task = base.edit().with_discount(Discount::new(Signal::per_pair(vec![0.9, 0.0]))).build().unwrap();
    assert!(matches!(
        Solver::new().subgoal_option(&base, &task),
        Err(Error::At { fault: Fault::NotAnOption(_), .. })
    ));
}
