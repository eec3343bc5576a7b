//! The tasks of White, "Unifying Task Specification in Reinforcement Learning" (2017).

use mdp_core::{Discount, Dynamics, Policy, Task};
use mdp_horizon::Horizon;

use super::{row, section};
use crate::{Result, examples};

pub(super) fn chain() -> Result<String> {
    const RIGHT: usize = 0;
    let dynamics =
        Dynamics::from_fn(3, 2, |s, a| [(if a == RIGHT { (s + 1) % 3 } else { s.saturating_sub(1) }, 1.0)])?;
    let costly = || Task::new(&dynamics).with_reward(-1.0);
    let episodic = costly()
        .with_discount(Discount::hard_termination(&dynamics, 1.0, |t| (t.state, t.action) == (2, RIGHT)))
        .build()?;
    let tasks = [
        ("γ(3, right, 1) = 0", episodic.clone()),
        ("γ(1) = 0", costly().with_discount(Discount::state_based(vec![0.0, 1.0, 1.0])).build()?),
        ("hypothetical states", mdp_discount::to_state_based(&episodic, 0)?.task),
    ];
    let describe = |(name, task): (&str, Task)| {
        let (best, random) =
            (mdp_discount::solve(&task)?, mdp_discount::evaluate(&task, &Policy::uniform(task.dynamics()))?);
        Ok(row(
            name,
            [
                task.dynamics().state_count() as f64,
                best.value(0),
                best.value(1),
                best.value(2),
                random.value(0),
                random.value(1),
                random.value(2),
            ],
            0,
        ))
    };
    Ok(section(
        "White (2017), three-state chain: -1 a step, and right from state 3 starts a new episode in state 1",
        &["discount", "states", "best 1", "best 2", "best 3", "random 1", "random 2", "random 3"],
        tasks.into_iter().map(describe).collect::<Result<_>>()?,
        "Reproduces: a discount on state 1 also ends an episode on stepping left, and changes the values.\nA state-based discount needs further states to say what one transition's discount does.",
    ))
}

pub(super) fn taxi() -> Result<String> {
    const UNPUBLISHED: f64 = f64::NAN;
    let model = examples::build("taxi")?;
    let (soft, start) = (model.task(None, None)?, model.start.clone().expect("the taxi has a start"));
    let with = |discount: Discount| soft.edit().with_discount(discount).build();
    let mut by_state = vec![0.99; model.states.len()];
    model.states_named("loaded_at_a_stand")?.into_iter().for_each(|state| by_state[state] = 0.0);
    let mut tasks = vec![
        ("soft, 0.1 on pickup".to_owned(), soft.clone(), [7.74, 5.54]),
        (
            "hard, 0 on pickup".into(),
            with(Discount::new(
                soft.discount().signal().map(|gamma| if gamma < 0.99 { 0.0 } else { gamma }),
            ))?,
            [7.73, 5.83],
        ),
        ("state-based".into(), with(Discount::state_based(by_state))?, [0.0, 18.8]),
    ];
    for gamma in [0.5, 0.7, 0.9, 0.99] {
        tasks.push((format!("constant {gamma}"), with(gamma.into())?, [UNPUBLISHED; 2]));
    }
    let describe = |(name, task, published): (String, Task, [f64; 2])| {
        let best = mdp_discount::solve(&task)?;
        let count = |reward: &str| {
            let counted =
                Task::new(&model.dynamics).with_reward(model.reward(Some(reward))?.clone()).build()?;
            Ok::<_, crate::Error>(
                Horizon::new(&counted, 100).evaluate(best.policy())?.expected(&start)?.value,
            )
        };
        Ok(row(
            name,
            [count("pickups")?, count("dropoffs")?, published[0], count("turn_cost")?, published[1]],
            3,
        ))
    };
    Ok(section(
        "White (2017), taxi: the exactly optimal policy of each discount, over 100 steps from a uniform start",
        &["discount", "pickups", "dropoffs", "published count", "turn cost", "published"],
        tasks.into_iter().map(describe).collect::<Result<_>>()?,
        "Reproduces: soft termination serves as many passengers as hard termination at a lower turn cost,\n\
         and a state-based discount stops delivering.\n\
         Does not reproduce: the counts and turn costs to their last digit, the state-based turn cost of 18.8,\n\
         and the published failure of constant discounts. The paper leaves details of the domain open; ours are\n\
         in docs/tasks.md, and were not fitted.",
    ))
}
