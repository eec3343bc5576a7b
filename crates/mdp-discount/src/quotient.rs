//! End components merged into single states.

use mdp_core::Result;
use mdp_core::engine::Bellman;
use mdp_core::engine::graph::{EndComponents, NONE, Predecessors, steer};

use crate::certificate::Certified;
use crate::reduction::{Loops, Place, Reduction};
use crate::settled::{first_pairs, renumbered};

/// An operator in which each end component is one state, with the pairs that are not inside it and a last pair
/// for staying there for ever.
pub(crate) struct Quotient<'b> {
    parent: &'b Bellman<'b>,
    ends: &'b EndComponents,
    /// The end component of each old state.
    group: Vec<u32>,
    /// The new state of each old one.
    class: Vec<u32>,
    /// The first old state of each new one.
    leader: Vec<u32>,
    reduced: Reduction,
}

impl<'b> Quotient<'b> {
    /// `staying` gives the total reward of staying in a component, or nothing if that is not allowed.
    pub(crate) fn new(
        parent: &'b Bellman,
        ends: &'b EndComponents,
        staying: impl Fn(usize) -> Option<f64> + Sync,
    ) -> Self {
        let group = ends.groups.index(parent.state_count());
        let (mut class, mut leader) = (Vec::with_capacity(group.len()), Vec::new());
        for (state, &group) in group.iter().enumerate() {
            let first = if group == NONE { state } else { ends.groups.get(group as usize)[0] as usize };
            class.push(if first < state { class[first] } else { leader.len() as u32 });
            leader.extend((first == state).then_some(state as u32));
        }
        let size = (parent.pair_count(), parent.entry_count());
        let reduced = Reduction::new(
            parent,
            leader.len(),
            size,
            Loops::Keep,
            |state| Place::Inside(class[state]),
            |new, copier| {
                let group = group[leader[new] as usize];
                let members =
                    if group == NONE { &leader[new..=new] } else { ends.groups.get(group as usize) };
                members
                    .iter()
                    .flat_map(|&state| parent.pairs(state as usize))
                    .filter(|&pair| !ends.inside[pair])
                    .for_each(|pair| copier.copy(pair));
                if group != NONE {
                    match staying(group as usize) {
                        Some(reward) => copier.stop(reward),
                        None => copier.trap(),
                    }
                }
            },
        );
        Self { parent, ends, group, class, leader, reduced }
    }

    /// Solves the merged problem, and gives each old state one pair: the first listed that is tied or inside, unless
    /// that would circle for ever where the value needs a way out. Also says in which components staying is best.
    pub(crate) fn solve(
        &self,
        solve: impl FnOnce(&Bellman) -> Result<Certified>,
    ) -> Result<(Certified, Vec<bool>)> {
        let (parent, merged) = (self.parent, &self.reduced.bellman);
        let part = solve(merged).map_err(|error| renumbered(error, |state| self.leader[state] as usize))?;
        let mut leaves = vec![false; parent.pair_count()];
        for (&pair, &tied) in self.reduced.origin.iter().zip(part.ties()).filter(|(pair, _)| **pair != NONE) {
            leaves[pair as usize] = tied;
        }
        let stays =
            |members: &[u32]| part.ties()[merged.pairs(self.class[members[0] as usize] as usize).end - 1];
        let stays: Vec<bool> = self.ends.groups.iter().map(stays).collect();
        let allowed = |pair: usize| leaves[pair] || self.ends.inside[pair];
        let mut choice = first_pairs(parent, allowed);
        if stays.contains(&false) {
            let settled = self.group.iter().map(|&group| group == NONE || stays[group as usize]).collect();
            steer(parent, &Predecessors::of(parent), &mut choice, settled, allowed, |pair| leaves[pair]);
        }
        let mut ties = vec![false; parent.pair_count()];
        choice.iter().for_each(|&pair| ties[pair as usize] = true);
        Ok((
            Certified::lifted(Some(&part), self.class.len(), |state| Ok(self.class[state] as usize), ties),
            stays,
        ))
    }
}
