//! Reaching a target, and the reward until it. The graph settles where arriving is certain and where it is not.

use mdp_core::engine::graph::{self, Predecessors};
use mdp_core::engine::{Bellman, parallel};
use mdp_core::{Result, Sense};

use crate::certificate::Certified;
use crate::component::{self, Goal};
use crate::settled::{Settled, first_pair, first_pairs};
use crate::topological::Parts;
use crate::total::{self, Endless};

/// An operator in which the targets' pairs leak everything, and any other leak misses them.
pub(crate) struct Targets<'b> {
    bellman: &'b Bellman<'b>,
    is_target: Vec<bool>,
    /// Whether each pair is a target's.
    arrives: Vec<bool>,
    misses: Vec<bool>,
}

impl<'b> Targets<'b> {
    pub(crate) fn new(bellman: &'b Bellman, targets: &[usize]) -> Self {
        let (mut is_target, mut arrives) =
            (vec![false; bellman.state_count()], vec![false; bellman.pair_count()]);
        for &state in targets {
            is_target[state] = true;
            arrives[bellman.pairs(state)].fill(true);
        }
        let misses =
            arrives.iter().enumerate().map(|(pair, arrives)| !arrives & (bellman.leak(pair) > 0.0)).collect();
        Self { bellman, is_target, arrives, misses }
    }

    /// The probability of arriving, as a reward in the given sense.
    pub(crate) fn reach(&self, sense: Sense, goal: Goal) -> Result<Certified> {
        let (bellman, mut settled, predecessors) =
            (self.bellman, Settled::new(self.bellman), Predecessors::of(self.bellman));
        let first = |state| bellman.pairs_before(state);
        if sense == Sense::Minimize || bellman.is_chain() {
            let mut hopeful_pairs = self.arrives.clone();
            let hopeful = graph::cannot_avoid(bellman, &predecessors, &mut hopeful_pairs);
            settled.settle(
                0.0,
                |state| !hopeful[state],
                |state| first_pair(bellman, state, |pair| !hopeful_pairs[pair]),
            );
            let may_miss = self.can_miss(&predecessors, |state| !hopeful[state]);
            settled.settle(sense.orient(1.0), |state| !may_miss[state], first);
            return Parts::new(&settled, None).solve(component::solve, Goal { always_ends: true, ..goal });
        }
        let surely = || {
            let (sure, usable) = self.can_make_sure(&predecessors);
            let mut choice = first_pairs(bellman, |pair| usable[pair]);
            graph::steer(
                bellman,
                &predecessors,
                &mut choice,
                self.is_target.clone(),
                |pair| usable[pair],
                |_| false,
            );
            (sure, choice)
        };
        let hopefully = || graph::can_reach(&predecessors, self.is_target.clone(), |_| true);
        let ((sure, choice), hopeful) = parallel::join(bellman.entry_count(), surely, hopefully);
        drop(predecessors);
        settled.settle(0.0, |state| !hopeful[state], first);
        settled.settle(1.0, |state| sure[state], |state| choice[state] as usize);
        Parts::new(&settled, None)
            .solve(|part, goal| total::solve_connected(part, Endless::Earns, goal), goal)
    }

    /// The reward until arriving. Before it is oriented, a policy that may miss scores +∞.
    pub(crate) fn until(&self, sense: Sense, goal: Goal) -> Result<Certified> {
        let (bellman, mut settled) = (self.bellman, Settled::new(self.bellman));
        let solve_part = |part: &Bellman, goal: Goal| match sense {
            Sense::Maximize => component::solve(part, goal),
            Sense::Minimize => total::solve_connected(part, Endless::Loses, goal),
        };
        if !self.misses.contains(&true) {
            // Models are usually numbered as they were explored, with successors later.
            let backwards = (0..bellman.state_count() as u32).rev().collect();
            let arrives = |order| graph::plainly_cannot_avoid(bellman, order, |pair| self.arrives[pair]);
            let (parts, sure) =
                parallel::join(bellman.entry_count(), || Parts::new(&settled, None), || arrives(backwards));
            if sure || arrives(parts.components.members().to_vec()) {
                return parts.solve(solve_part, Goal { always_ends: true, ..goal });
            }
        }
        let predecessors = Predecessors::of(bellman);
        if sense == Sense::Maximize {
            // A state that can keep clear of every leak for ever never arrives.
            let mut ending = bellman.map_pairs(|_, pair| bellman.leak(pair) > 0.0);
            let endless: Vec<bool> =
                graph::cannot_avoid(bellman, &predecessors, &mut ending).iter().map(|ends| !ends).collect();
            let may_miss = self.can_miss(&predecessors, |state| endless[state]);
            let mut choice = first_pairs(bellman, |pair| !ending[pair]);
            graph::steer(bellman, &predecessors, &mut choice, endless, |_| true, |pair| self.misses(pair));
            settled.settle(f64::INFINITY, |state| may_miss[state], |state| choice[state] as usize);
            return Parts::new(&settled, None).solve(solve_part, Goal { always_ends: true, ..goal });
        }
        let (sure, usable) = self.can_make_sure(&predecessors);
        settled.settle(f64::NEG_INFINITY, |state| !sure[state], |state| bellman.pairs_before(state));
        if bellman.reward_signs().positive {
            return settled.solve_apart(|pair| usable[pair], |rest| total::solve(rest, Endless::Loses, goal));
        }
        Parts::new(&settled, Some(&usable)).solve(solve_part, goal)
    }

    #[inline(always)]
    fn misses(&self, pair: usize) -> bool {
        self.misses[pair]
    }

    /// The states where some policy is sure to arrive, and the pairs that keep it so.
    fn can_make_sure(&self, predecessors: &Predecessors) -> (Vec<bool>, Vec<bool>) {
        graph::surely_reach(self.bellman, predecessors, &self.is_target, |pair| !self.misses(pair), |_| false)
    }

    /// The states that can reach a pair that misses, or a state that is `lost`.
    fn can_miss(&self, predecessors: &Predecessors, lost: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut lost: Vec<bool> = (0..self.bellman.state_count()).map(lost).collect();
        (0..self.bellman.pair_count())
            .filter(|&pair| self.misses(pair))
            .for_each(|pair| lost[predecessors.owner(pair)] = true);
        graph::can_reach(predecessors, lost, |_| true)
    }
}
