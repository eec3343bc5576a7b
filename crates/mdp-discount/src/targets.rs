//! Reaching a target, and the reward until it. The graph settles where arriving is certain and where it is not.

use mdp_core::engine::Bellman;
use mdp_core::engine::graph::{self, Predecessors};
use mdp_core::{Result, Sense};

use crate::certificate::Certified;
use crate::component::Goal;
use crate::settled::{Settled, first_pairs};
use crate::topological;
use crate::total::{self, Endless};

/// An operator in which the targets' pairs leak everything, and any other leak misses them.
pub(crate) struct Targets<'b> {
    bellman: &'b Bellman<'b>,
    predecessors: Predecessors,
    is_target: Vec<bool>,
}

impl<'b> Targets<'b> {
    pub(crate) fn new(bellman: &'b Bellman, targets: &[usize]) -> Self {
        let mut is_target = vec![false; bellman.state_count()];
        targets.iter().for_each(|&state| is_target[state] = true);
        Self { bellman, predecessors: Predecessors::of(bellman), is_target }
    }

    /// The probability of arriving, as a reward in the given sense.
    pub(crate) fn reach(&self, sense: Sense, goal: Goal) -> Result<Certified> {
        let (bellman, mut settled) = (self.bellman, Settled::new(self.bellman));
        let first = |state| bellman.pairs_before(state);
        let hopeful = graph::can_reach(&self.predecessors, self.is_target.clone(), |_| true);
        settled.settle(0.0, |state| !hopeful[state], first);
        if sense == Sense::Maximize && !bellman.is_chain() {
            let (sure, usable) = self.can_make_sure();
            let mut choice = first_pairs(bellman, |pair| usable[pair]);
            graph::steer(
                bellman,
                &self.predecessors,
                &mut choice,
                self.is_target.clone(),
                |pair| usable[pair],
                |_| false,
            );
            settled.settle(1.0, |state| sure[state], |state| choice[state] as usize);
        } else {
            let (may_miss, _) = self.may_miss();
            settled.settle(sense.orient(1.0), |state| !may_miss[state], first);
        }
        settled.solve_rest(|_| true, |rest| total::solve(rest, Endless::Earns, goal))
    }

    /// The reward until arriving. Before it is oriented, a policy that may miss scores +∞.
    pub(crate) fn until(&self, sense: Sense, goal: Goal) -> Result<Certified> {
        let (bellman, mut settled) = (self.bellman, Settled::new(self.bellman));
        if sense == Sense::Maximize {
            let (may_miss, choice) = self.may_miss();
            settled.settle(f64::INFINITY, |state| may_miss[state], |state| choice[state] as usize);
            return settled
                .solve_rest(|_| true, |rest| topological::solve(rest, &graph::components(rest), goal));
        }
        let (sure, usable) = self.can_make_sure();
        settled.settle(f64::NEG_INFINITY, |state| !sure[state], |state| bellman.pairs_before(state));
        settled.solve_rest(|pair| usable[pair], |rest| total::solve(rest, Endless::Loses, goal))
    }

    fn misses(&self, pair: usize) -> bool {
        self.bellman.leak(pair) > 0.0 && !self.is_target[self.predecessors.owner(pair)]
    }

    /// The states where some policy is sure to arrive, and the pairs that keep it so.
    fn can_make_sure(&self) -> (Vec<bool>, Vec<bool>) {
        graph::surely_reach(
            self.bellman,
            &self.predecessors,
            &self.is_target,
            |_, pair| !self.misses(pair),
            |_, _| false,
        )
    }

    /// The states where some policy may miss, and such a policy.
    fn may_miss(&self) -> (Vec<bool>, Vec<u32>) {
        let bellman = self.bellman;
        // A state that can keep clear of every leak for ever never arrives.
        let mut ending = bellman.map_pairs(|_, pair| bellman.leak(pair) > 0.0);
        let endless: Vec<bool> =
            graph::cannot_avoid(bellman, &self.predecessors, &mut ending).iter().map(|ends| !ends).collect();
        let lost = |state: usize| endless[state] || bellman.pairs(state).any(|pair| self.misses(pair));
        let may_miss = graph::can_reach(&self.predecessors, (0..endless.len()).map(lost).collect(), |_| true);
        let mut choice = first_pairs(bellman, |pair| !ending[pair]);
        graph::steer(bellman, &self.predecessors, &mut choice, endless, |_| true, |pair| self.misses(pair));
        (may_miss, choice)
    }
}
