//! The same task with a simpler kind of discount, at the price of more states.

use mdp_core::engine::sum;
use mdp_core::{Discount, DraftWriter, Error, Result, Signal, Task, Transition};

/// A task whose discount depends only on the state entered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StateBased {
    /// The original states keep their indices, actions and values.
    pub task: Task,
    /// The `(state, action, next state)` that each further state stands for.
    pub hypothetical: Vec<(usize, usize, usize)>,
}

/// Routes each transition that can occur through a hypothetical state of its own, which carries its discount
/// (White, 2017). That state has the one action `passing`, which earns nothing and leads on undiscounted.
///
/// There are at most |A| n² + n states. A step becomes two, so a policy's stationary distribution is the original
/// once it is restricted to the original states and renormalised.
pub fn to_state_based(task: &Task, passing: usize) -> Result<StateBased> {
    let (dynamics, states) = (task.dynamics(), task.dynamics().state_count());
    let (mut writer, mut hypothetical, mut reward, mut gamma) =
        (DraftWriter::default(), Vec::new(), Vec::new(), vec![1.0; states]);
    for state in 0..states {
        for pair in dynamics.actions().pairs(state) {
            let mut row: Vec<Transition> =
                dynamics.transitions_of(state, pair).filter(|t| t.probability > 0.0).collect();
            row.sort_by_key(|t| t.next);
            let mut outcomes = Vec::new();
            for same in row.chunk_by(|a, b| a.next == b.next) {
                outcomes.extend(same.iter().map(|t| (gamma.len(), t.probability)));
                let mean = sum::by(same.len(), |i| same[i].probability * task.gamma(same[i]))
                    / sum::by(same.len(), |i| same[i].probability);
                gamma.push(if same.iter().all(|&t| task.gamma(t) == task.gamma(same[0])) {
                    task.gamma(same[0])
                } else {
                    mean
                });
                hypothetical.push((state, same[0].action, same[0].next));
            }
            writer.pair(dynamics.actions().action(pair), outcomes)?;
            reward.extend(row.iter().map(|&t| task.reward().at(t)));
        }
        writer.end_state();
    }
    for &(_, _, next) in &hypothetical {
        writer.pair(passing, [(next, 1.0)])?;
        writer.end_state();
        reward.push(0.0);
    }
    let gamma = Signal::per_next_state(gamma);
    let discount =
        if task.largest_gamma() > 1.0 { Discount::allowing_above_one(gamma) } else { Discount::new(gamma) };
    let converted = Task::new(&writer.finish()?.build()?)
        .with_reward(Signal::per_outcome(reward))
        .with_discount(discount);
    Ok(StateBased {
        task: converted.interest(|state| if state < states { task.interest(state) } else { 0.0 }).build()?,
        hypothetical,
    })
}

/// Makes the discount constant, at the task's largest γ, and sends what each transition discounts beyond that to a
/// last, absorbing state. Rewards become each pair's mean. A state that is terminal, or only stays and earns nothing, is
/// worth 0 anyway and is entered as before.
///
/// The original states keep their indices, actions and values. The absorbing state, and any terminal one, gets the
/// one action `resting`.
pub fn to_constant(task: &Task, resting: usize) -> Result<Task> {
    let (dynamics, sink) = (task.dynamics(), task.dynamics().state_count());
    let constant =
        dynamics.transitions().filter(|t| t.probability > 0.0).map(|t| task.gamma(t)).fold(0.0, f64::max);
    if constant > 1.0 {
        return Err(Error::Malformed("factors above 1 cannot become a constant discount"));
    }
    let (mut writer, mut reward, means) =
        (DraftWriter::default(), Vec::new(), mdp_core::engine::Bellman::of(task));
    let mut is_inert = vec![true; sink];
    let acts = |&t: &Transition| t.probability > 0.0 && (task.reward().at(t) != 0.0 || t.next != t.state);
    dynamics.transitions().filter(acts).for_each(|t| is_inert[t.state] = false);
    for state in 0..=sink {
        if state == sink || dynamics.actions().is_terminal(state) {
            writer.pair(resting, [(state, 1.0)])?;
            reward.push(0.0);
        } else {
            for (pair, mean) in dynamics.actions().pairs(state).zip(&means.rewards()[means.pairs(state)]) {
                let kept = |t: Transition| if constant == 0.0 { 1.0 } else { task.gamma(t) / constant };
                let mut row: Vec<(usize, f64)> = dynamics
                    .transitions_of(state, pair)
                    .flat_map(|t| {
                        let kept = if is_inert[t.next] { 1.0 } else { kept(t) };
                        [(t.next, t.probability * kept), (sink, t.probability * (1.0 - kept))]
                    })
                    .filter(|outcome| outcome.1 > 0.0)
                    .collect();
                row.sort_by_key(|&(next, _)| next);
                let merged = row
                    .chunk_by(|a, b| a.0 == b.0)
                    .map(|same| (same[0].0, sum::by(same.len(), |i| same[i].1)));
                writer.pair(dynamics.actions().action(pair), merged)?;
                reward.push(*mean);
            }
        }
        writer.end_state();
    }
    let converted =
        Task::new(&writer.finish()?.build()?).with_reward(Signal::per_pair(reward)).with_discount(constant);
    converted.interest(|state| if state < sink { task.interest(state) } else { 0.0 }).build()
}
