//! Reads a model in any format, and prints its optimal policy.

use mdp_tools::{Model, ReadOptions};

fn main() -> mdp_tools::Result<()> {
    let path = std::env::args().nth(1).unwrap_or_else(|| "example:inventory".into());
    let model = Model::read(path, &ReadOptions::default())?;
    let best =
        mdp_tools::discount::solve(&model.task(None, Some(0.95))?).map_err(|error| model.explain(error))?;
    for (state, label) in model.states.iter().enumerate() {
        if let Some(action) = best.action(state) {
            println!("{label}: {} is worth {:.3}", model.actions.get(action), best.value(state));
        }
    }
    Ok(())
}
