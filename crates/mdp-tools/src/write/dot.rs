//! A drawing of a small model, for Graphviz.

use std::path::Path;

use super::Destination;
use crate::cli::summary::rough;
use crate::error::shown;
use crate::{Model, Result};

const MAX_TRANSITIONS: usize = 5000;

fn quoted(text: impl std::fmt::Display) -> String {
    format!("\"{}\"", shown(text).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}

/// States are circles. An action with several outcomes branches at a dot, and one that terminates is dashed.
pub(super) fn write(model: &Model, path: &Path) -> Result<Destination> {
    mdp_core::Error::unless_within(
        "transitions in a drawing",
        model.dynamics.outcome_count(),
        MAX_TRANSITIONS,
    )?;
    let (actions, reward) = (model.dynamics.actions(), model.reward(None).ok());
    Destination::written(path, |out| {
        writeln!(
            out,
            "digraph model {{\n  rankdir=LR;\n  node [fontname=Helvetica];\n  edge [fontname=Helvetica, fontsize=10];"
        )?;
        for (state, label) in model.states.iter().enumerate() {
            let rings = 1 + usize::from(actions.is_terminal(state));
            let is_start = model.start.as_ref().is_some_and(|start| start.probabilities()[state] > 0.0);
            writeln!(
                out,
                "  s{state} [label={}, peripheries={rings}{}];",
                quoted(label),
                if is_start { ", style=bold" } else { "" }
            )?;
            for pair in actions.pairs(state) {
                let (outcomes, action) =
                    (model.dynamics.transitions_of(state, pair), model.actions.get(actions.action(pair)));
                let branches = outcomes.len() > 1;
                if branches {
                    writeln!(
                        out,
                        "  p{pair} [shape=point];\n  s{state} -> p{pair} [label={}, arrowhead=none];",
                        quoted(action)
                    )?;
                }
                for t in outcomes {
                    let (from, mut label) = if branches {
                        (format!("p{pair}"), rough(t.probability))
                    } else {
                        (format!("s{state}"), action.to_string())
                    };
                    label.extend(
                        reward
                            .map(|reward| reward.at(t))
                            .filter(|&earned| earned != 0.0)
                            .map(|earned| format!(", r = {}", rough(earned))),
                    );
                    label.extend(
                        model.columns.gamma.as_ref().map(|gamma| format!(", γ = {}", rough(gamma.at(t)))),
                    );
                    writeln!(
                        out,
                        "  {from} -> s{} [label={}{}];",
                        t.next,
                        quoted(label),
                        if model.ends(t) { ", style=dashed" } else { "" }
                    )?;
                }
            }
        }
        writeln!(out, "}}")
    })
}
