//! Exact action values of a slippery corridor, to test an agent against.

use mdp_discount::{Dynamics, Task};

fn main() -> mdp_discount::Result<()> {
    const GOAL: usize = 5;
    let corridor = Dynamics::from_fn(GOAL + 1, 2, |state, action| {
        let moves = [state.saturating_sub(1), (state + 1).min(GOAL)];
        [(moves[action], 0.8), (moves[1 - action], 0.2)]
    })?;
    // An episode ends wherever the discount is 0.
    let task = Task::new(&corridor)
        .with_reward(-1.0)
        .discount(|t| if t.next == GOAL { 0.0 } else { 1.0 })
        .build()?;
    let q = mdp_discount::solve(&task)?.action_values()?;
    for (action, value) in q.of(0) {
        println!("q(0, {action}) = {value:.6}, to within {:.0e}", q.error_bound());
    }
    Ok(())
}
