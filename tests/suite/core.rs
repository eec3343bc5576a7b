//! Building the core types, and refusing what is not valid.

use mdp_core::{
    ActionSets, Discount, Distribution, Dynamics, Error, Fault, Labels, Policy, Schedule, Signal, Task,
};
use serde_json::{from_str, from_value, to_value};

const ROWS: [(usize, usize, usize, f64); 4] =
    [(1, 1, 0, 1.0), (0, 0, 1, 0.75), (0, 1, 0, 1.0), (0, 0, 0, 0.25)];

#[test]
fn every_constructor_gives_the_same_dynamics() {
    let outcomes = |s: usize, a: usize| {
        ROWS.into_iter().filter(move |row| (row.0, row.1) == (s, a)).map(|row| (row.2, row.3))
    };
    let per_action = [
        sprs::CsMat::new((2, 2), vec![0, 2, 2], vec![0, 1], vec![0.25, 0.75]),
        sprs::CsMat::new_csc((2, 2), vec![0, 2, 2], vec![0, 1], vec![1.0, 1.0]),
    ];
    let from_rows = Dynamics::from_outcomes(ROWS).unwrap();
    let successors = |&name: &char| {
        (0..2).flat_map(move |a| {
            outcomes(usize::from(name == 'y'), a).map(move |(next, p)| (a, ['x', 'y'][next], p))
        })
    };
    let (explored, names) = Dynamics::explore(['x'], 10, successors).unwrap();
    assert_eq!(names, ['x', 'y']);
    let others = [
        Dynamics::from_fn(2, 2, outcomes).unwrap(),
        Dynamics::from_matrices(&[per_action[0].view(), per_action[1].view()]).unwrap(),
        Dynamics::from_pair_matrix(from_rows.actions().clone(), from_rows.matrix()).unwrap(),
        explored,
    ];
    others.iter().for_each(|other| assert_eq!(*other, from_rows));
}

#[test]
fn faults_name_their_place() {
    let fault =
        |rows: &[(usize, usize, usize, f64)]| Dynamics::from_outcomes(rows.iter().copied()).unwrap_err();
    assert_eq!(fault(&[(0, 3, 0, 0.9)]), Fault::Mass(0.9).at_pair(0, 3));
    assert_eq!(fault(&[(0, 0, 0, 1.5), (0, 0, 0, -0.5)]), Fault::Probability(-0.5).at_pair(0, 0));
    assert_eq!(fault(&[(0, 0, 1_000_000_000, 1.0)]), Fault::DeadEnd.at_state(1));
    assert_eq!(fault(&[]), Error::NoStates);
    assert!(matches!(fault(&[(0, 0, 0, f64::NAN)]), Error::At { fault: Fault::Probability(_), .. }));
    assert!(matches!(Dynamics::explore([0_u64], 100, |&s| [(0, s + 1, 1.0)]), Err(Error::TooLarge { .. })));
    assert_eq!(ActionSets::new(vec![0, 2], vec![4, 4]).unwrap_err(), Fault::RepeatedAction.at_pair(0, 4));

    let dynamics = Dynamics::from_outcomes(ROWS).unwrap();
    assert_eq!(
        Task::new(&dynamics).discount(|t| 1.0 + t.state as f64).build().unwrap_err(),
        Fault::Discount(2.0).at_pair(1, 1)
    );
    assert!(
        Task::new(&dynamics).with_reward(f64::NAN).build().is_err()
            && Task::new(&dynamics).interest(|_| -1.0).build().is_err()
    );
    assert_eq!(Policy::deterministic(&dynamics, |_| 0).unwrap_err(), Fault::UnknownAction.at_pair(1, 0));
    assert_eq!(Policy::stochastic(&dynamics, |_, _| 0.5).unwrap_err(), Fault::Mass(0.5).at_state(1));
    let other = Task::from_outcomes([(0, 0, 0, 1.0, 0.0, 0.5)]).unwrap();
    assert_eq!(
        mdp_discount::evaluate(&other, &Policy::uniform(&dynamics)).unwrap_err(),
        Error::ForeignPolicy
    );
}

#[test]
fn repeated_outcomes_stay_separate_and_merge_in_the_matrix() {
    let task = Task::from_outcomes([(0, 0, 0, 0.5, 4.0, 0.0), (0, 0, 0, 0.5, 0.0, 0.8)]).unwrap();
    assert_eq!((task.dynamics().outcome_count(), task.dynamics().matrix().data()), (2, &[1.0][..]));
    assert!((mdp_discount::solve(&task).unwrap().value(0) - 10.0 / 3.0).abs() < 1e-14);
}

#[test]
fn a_signal_from_a_closure_is_as_small_as_it_can_be() {
    let dynamics = Dynamics::from_outcomes(ROWS).unwrap();
    assert_eq!(Signal::from_fn(&dynamics, |_| 0.9), Signal::Constant(0.9));
    assert_eq!(Signal::from_fn(&dynamics, |t| t.action as f64), Signal::per_pair(vec![0.0, 1.0, 1.0]));
    assert_eq!(
        Signal::from_fn(&dynamics, |t| (t.next + t.state) as f64),
        Signal::per_outcome(vec![0.0, 1.0, 0.0, 1.0])
    );
}

#[test]
fn the_product_with_an_exogenous_chain_multiplies_probabilities() {
    let regimes = Dynamics::from_fn(2, 1, |z, _| [(z, 0.75), (1 - z, 0.25)]).unwrap();
    let (still, moving) = (
        Dynamics::from_fn(2, 1, |x, _| [(x, 1.0)]).unwrap(),
        Dynamics::from_fn(2, 1, |_, _| [(0, 0.5), (1, 0.5)]).unwrap(),
    );
    let product = Dynamics::with_exogenous(&[still, moving], &regimes).unwrap();
    let row =
        |state| product.transitions_of(state, state).map(|t| (t.next, t.probability)).collect::<Vec<_>>();
    assert_eq!(
        (row(2), row(1)),
        (vec![(2, 0.75), (3, 0.25)], vec![(0, 0.125), (1, 0.375), (2, 0.125), (3, 0.375)])
    );
}

#[test]
fn labels_are_never_retyped() {
    let labels = Labels::new(["1", "01", "1.0", "-0"]).unwrap();
    assert_eq!(
        ["1", "01", "1.0", "-0", "0"].map(|label| labels.find(label)),
        [Some(0), Some(1), Some(2), Some(3), None]
    );
    assert_eq!(Labels::ascending(vec![7, -2, 7]).find("7"), Some(1));
}

/// Forms that users may have stored. They must open, unchanged, in every later release.
const STORED: &str = include_str!("../fixtures/serde-1.json");

type Stored = (Task, Schedule, Distribution, Labels);

#[test]
fn stored_forms_open_and_write_back_the_same() {
    let dynamics = Dynamics::from_outcomes(ROWS).unwrap();
    let task = Task::new(&dynamics)
        .reward(|t| t.next as f64)
        .with_discount(Discount::state_based(vec![0.5, 1.0]))
        .interest(|s| s as f64)
        .build()
        .unwrap();
    let policies = vec![
        Policy::uniform(&dynamics),
        Policy::deterministic(&dynamics, |_| 1).unwrap(),
        Policy::from_probabilities(dynamics.actions(), vec![0.125, 0.875, 1.0]).unwrap(),
    ];
    let built: Stored = (
        task,
        Schedule::Stages(policies),
        Distribution::new(vec![0.375, 0.625]).unwrap(),
        Labels::new(["x", "y"]).unwrap(),
    );
    assert_eq!(from_str::<Stored>(STORED).unwrap(), built);
    assert_eq!(from_value::<Stored>(to_value(&built).unwrap()).unwrap(), built);
}

#[test]
fn serde_cannot_bypass_a_check() {
    let damage = [
        ("[0.25, 0.75, 1.0, 1.0]", "[0.25, 0.5, 1.0, 1.0]"),
        ("\"next\": [0, 1, 0, 0]", "\"next\": [0, 2, 0, 0]"),
        ("[0, 2, 3, 4]", "[0, 5, 3, 4]"),
        ("\"first_pair\": [0, 2, 3]", "\"first_pair\": [0, 4, 3]"),
        ("[0.5, 1.0]", "[0.5, 1.5]"),
        ("[0.0, 1.0, 0.0, 0.0]", "[0.0]"),
        ("\"positions\": [1, 0]", "\"positions\": [1, 1]"),
        ("[0.125, 0.875, 1.0]", "[0.125, 0.125, 1.0]"),
        ("[0.375, 0.625]", "[-0.375, 1.375]"),
        ("\"y\"", "\"x\""),
    ];
    for (good, bad) in damage {
        assert!(STORED.contains(good) && from_str::<Stored>(&STORED.replace(good, bad)).is_err(), "{bad}");
    }
}
