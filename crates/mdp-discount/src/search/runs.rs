//! Policy evaluation where most states only step to an earlier one, as in the countdowns of a protocol.
//!
//! Each such run is folded into the state where it first branches, and only those states are iterated over.

use mdp_core::engine::graph::NONE;
use mdp_core::engine::{Bellman, sum};
use mdp_core::{Result, Watch};

use super::Correction;
use super::krylov::Workspace;

/// A state's correction, as `earned` plus `weight` times that of a branching state.
#[derive(Clone, Copy)]
struct Run {
    earned: f64,
    weight: f64,
    leak: f64,
    branching: u32,
}

/// Adds the correction to `values`, or leaves them and returns false if too many states branch.
pub(super) fn correct(
    wanted: &Correction,
    workspace: &mut Workspace,
    values: &mut [f64],
    watch: Watch,
) -> Result<bool> {
    let Correction { bellman, choice, steps, .. } = *wanted;
    let (mut runs, mut branching) = (Vec::<Run>::with_capacity(choice.len()), Vec::new());
    for (state, &pair) in choice.iter().enumerate() {
        let (leak, mut onward) = (bellman.leak(pair as usize), bellman.successors(pair as usize));
        runs.push(match (onward.next(), onward.next()) {
            (Some((next, weight)), None) if next < state => {
                let rest = runs[next];
                Run {
                    earned: steps[state] + weight * rest.earned,
                    weight: weight * rest.weight,
                    leak: leak + weight * rest.leak,
                    ..rest
                }
            }
            (None, _) => Run { earned: steps[state], weight: 0.0, leak, branching: NONE },
            _ => {
                branching.push(state);
                Run { earned: 0.0, weight: 1.0, leak: 0.0, branching: branching.len() as u32 - 1 }
            }
        });
        if 2 * branching.len() > choice.len().min(state + 2000) {
            return Ok(false);
        }
    }
    let mut corrections = vec![0.0; branching.len()];
    if !branching.is_empty() {
        let (folded, _) =
            Bellman::write(branching.len(), (branching.len(), 2 * branching.len()), 0.0, |range, writer| {
                for &state in &branching[range] {
                    let (mut earned, mut leak) = (steps[state], bellman.leak(choice[state] as usize));
                    for (next, weight) in bellman.successors(choice[state] as usize) {
                        (earned, leak) =
                            (earned + weight * runs[next].earned, leak + weight * runs[next].leak);
                        if runs[next].branching != NONE {
                            writer.entry(runs[next].branching as usize, weight * runs[next].weight);
                        }
                    }
                    writer.end_pair(earned, 0.0, leak, 0);
                    writer.end_state();
                }
            });
        let units: Option<Vec<f64>> =
            wanted.units.map(|units| branching.iter().map(|&state| units[state]).collect());
        let all: Vec<u32> = (0..branching.len() as u32).collect();
        let inner = Correction {
            bellman: &folded,
            choice: &all,
            steps: folded.rewards(),
            units: units.as_deref(),
            ..*wanted
        };
        workspace.correct(&inner, &mut corrections, watch)?;
    }
    if sum::largest(&corrections).is_finite() {
        for (value, run) in values.iter_mut().zip(runs) {
            *value += run.earned + run.weight * corrections.get(run.branching as usize).unwrap_or(&0.0);
        }
    }
    Ok(true)
}
