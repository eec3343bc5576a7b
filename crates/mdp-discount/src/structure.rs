//! What the graph of a task says, before any number is computed.

use mdp_core::Task;
use mdp_core::engine::Bellman;
use mdp_core::engine::graph::{self, Predecessors};

/// Where a task can go on for ever. Transitions of probability 0 or with γ = 0 lead nowhere.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Structure {
    /// The number of strongly connected components.
    pub components: usize,
    /// The components that no action leads out of, and in which nothing terminates.
    pub closed_classes: Vec<Vec<usize>>,
    /// The states from which no policy ever meets γ = 0.
    pub never_terminating: Vec<usize>,
    /// The largest sets in which some policy can stay for ever with γ = 1.
    pub end_components: Vec<Vec<usize>>,
}

impl Structure {
    /// Analyses a task, in about linear time. Factors above 1 count as 1.
    pub fn of(task: &Task) -> mdp_core::Result<Self> {
        let capped = mdp_core::Discount::new(task.discount().signal().map(|gamma| gamma.min(1.0)));
        let (surviving, capped) = (task.undiscounted(), task.edit().with_discount(capped).build()?);
        let (bellman, capped) = (Bellman::of(&surviving), Bellman::of(&capped));
        let components = graph::components(&bellman);
        let terminates = |state: usize| bellman.pairs(state).any(|pair| bellman.leak(pair) > 0.0);
        let can_terminate = graph::can_reach(
            &Predecessors::of(&bellman),
            (0..bellman.state_count()).map(terminates).collect(),
            |_| true,
        );
        Ok(Self {
            components: components.len(),
            closed_classes: listed(components.closed(&bellman)),
            never_terminating: (0..can_terminate.len()).filter(|&state| !can_terminate[state]).collect(),
            end_components: listed(graph::end_components(&capped, |_, _| true).groups.iter()),
        })
    }

    /// Whether every policy, from every state, is sure to keep meeting discounts below 1. All values are then finite.
    pub fn is_always_discounted(&self) -> bool {
        self.end_components.is_empty()
    }
}

fn listed<'g>(groups: impl Iterator<Item = &'g [u32]>) -> Vec<Vec<usize>> {
    let mut lists: Vec<Vec<usize>> =
        groups.map(|members| members.iter().map(|&state| state as usize).collect()).collect();
    lists.sort_unstable();
    lists
}
