//! Builds a model by exploring a successor function, and lays two tasks over it.

use mdp_core::{Dynamics, Task};

fn main() -> mdp_core::Result<()> {
    // A gambler stakes any part of a fortune on a coin, until ruined or rich.
    let (game, fortunes) = Dynamics::explore([5], 100, |&fortune: &usize| {
        let stakes = 1..=fortune.min(10 - fortune);
        stakes.flat_map(move |stake| [(stake, fortune + stake, 0.4), (stake, fortune - stake, 0.6)])
    })?;
    let winning = Task::new(&game).reward(|t| f64::from(fortunes[t.next] == 10)).build()?;
    let hurried = winning.edit().with_discount(0.9).build()?;
    assert!(hurried.dynamics().is_shared_with(&game));
    println!("{} states and {} pairs", game.state_count(), game.pair_count());
    Ok(())
}
