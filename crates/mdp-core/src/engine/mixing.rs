//! The chain that a policy makes of a Bellman operator.

use super::parallel::{self, Ragged};
use super::{Bellman, Rows, Writer, sum};
use crate::Policy;

impl Bellman<'_> {
    /// The operator with one pair per state: r_π and P_π,γ. The policy must fit the task that this came from.
    pub fn under(&self, policy: &Policy) -> Bellman<'_> {
        if self.is_chain() {
            return self.view();
        }
        if let Some(positions) = policy.positions() {
            return self.chosen(|state| self.pairs_before(state) + positions[state] as usize);
        }
        let kept = self.share_left_by_merging(policy);
        if kept >= 0.75 {
            return self.concatenated(policy);
        }
        let (states, slack) = (self.state_count(), self.slack_under(policy));
        let write = |states, writer: &mut Writer| {
            let mut merger = Merger::default();
            for state in states {
                let (next, weight) = merger.merge(self, policy, state);
                writer.entries(next, weight.iter().copied());
                let (reward, error, leak) = self.mean_of_pairs(policy, state, slack);
                writer.end_pair(reward, error, leak, 0);
                writer.end_state();
            }
        };
        Bellman {
            amplifies: self.amplifies,
            ..Bellman::write(states, (states, (kept * self.entry_count() as f64) as usize), slack, write).0
        }
    }

    fn slack_under(&self, policy: &Policy) -> f64 {
        let terms = |state| self.rows.entries(self.pairs(state)).max(self.pairs(state).len());
        // Longer sums than these are compensated.
        let terms = (0..self.state_count()).map(terms).max().unwrap_or(0).clamp(2, FEW_ENTRIES);
        self.slack + policy.slack() + (terms + 4) as f64 * sum::ROUNDING
    }

    /// The operator that keeps one pair of each state.
    pub fn chosen(&self, pair_of: impl Fn(usize) -> usize + Sync) -> Bellman<'static> {
        let states = self.state_count();
        let entries = (self.entry_count() as f64 * states as f64 / self.pair_count() as f64) as usize;
        let write = |states, writer: &mut Writer| {
            for state in states {
                let pair = pair_of(state);
                let (next, weight) = self.rows.raw(pair);
                writer.entries(next, weight.iter().map(|weight| weight * self.rows.factor()));
                writer.end_pair(self.reward[pair], self.reward_error(pair), self.leak(pair), 0);
                writer.end_state();
            }
        };
        Bellman {
            amplifies: self.amplifies,
            ..Bellman::write(states, (states, entries), self.slack + sum::ROUNDING, write).0
        }
    }

    /// A state's pairs with their probabilities, which include a terminal state's stand-in.
    #[inline(always)]
    fn shares(&self, policy: &Policy, state: usize) -> impl Iterator<Item = (usize, f64)> {
        let own = policy.actions().pairs(state);
        let share =
            move |pair| if own.is_empty() { 1.0 } else { policy.pair_probability(state, own.start + pair) };
        self.pairs(state).enumerate().map(move |(position, pair)| (pair, share(position)))
    }

    /// The mean reward, its error, and the mean leak.
    #[inline(always)]
    fn mean_of_pairs(&self, policy: &Policy, state: usize, slack: f64) -> (f64, f64, f64) {
        let (pairs, own) = (self.pairs(state), policy.actions().pairs(state));
        let share =
            |i: usize| if own.is_empty() { 1.0 } else { policy.pair_probability(state, own.start + i) };
        let mean = |of: &dyn Fn(usize) -> f64| sum::by(pairs.len(), |i| share(i) * of(pairs.start + i));
        let [mut reward, mut size, mut leak, mut error] = [0.0; 4];
        if pairs.len() > FEW_ENTRIES {
            (reward, size) = (mean(&|pair| self.reward[pair]), mean(&|pair| self.reward[pair].abs()));
            (leak, error) = (mean(&|pair| self.leak(pair)), mean(&|pair| self.reward_error(pair)));
        } else {
            for (pair, share) in self.shares(policy, state) {
                (reward, size) = (reward + share * self.reward[pair], size + share * self.reward[pair].abs());
                (leak, error) = (leak + share * self.leak(pair), error + share * self.reward_error(pair));
            }
        }
        (reward, 1.01 * (error + slack * (size - reward.abs())), leak)
    }

    /// The share of the entries that are neither repeated nor unused, in a sample of states.
    fn share_left_by_merging(&self, policy: &Policy) -> f64 {
        let (mut merger, mut before, mut after) = (Merger::default(), 0, 0);
        for state in (0..self.state_count()).step_by(self.state_count().div_ceil(64)) {
            before += self.rows.entries(self.pairs(state));
            after += merger.merge(self, policy, state).0.len();
        }
        if before == 0 { 1.0 } else { after as f64 / before as f64 }
    }

    /// The chain whose row for a state is all its pairs' rows end to end.
    pub(super) fn concatenated(&self, policy: &Policy) -> Bellman<'_> {
        let (states, slack) = (self.state_count(), self.slack_under(policy));
        let start = |state| self.rows.entries_before(self.pairs_before(state));
        let (mut reward, mut error, mut leak) = (vec![0.0; states], vec![0.0; states], vec![0.0; states]);
        let output = (&mut reward[..], (&mut error[..], &mut leak[..]));
        let first_share = self.shares(policy, 0).next().map_or(1.0, |(_, share)| share);
        let summarise =
            |states: std::ops::Range<usize>,
             (reward, (error, leak)): (&mut [f64], (&mut [f64], &mut [f64]))| {
                let mut alike = true;
                for (i, state) in states.enumerate() {
                    (reward[i], error[i], leak[i]) = self.mean_of_pairs(policy, state, slack);
                    alike &= self.shares(policy, state).all(|(_, share)| share == first_share);
                }
                alike
            };
        let alike = parallel::reduce(
            0..states,
            |state| 8 * self.pairs_before(state),
            output,
            summarise,
            |a, b| a & b,
        );
        let rows: Rows = if alike {
            self.rows.view().times(first_share)
        } else {
            let mut weight = vec![0.0; self.entry_count()];
            parallel::for_each(0..states, start, Ragged::new(&mut weight, &start), |states, mut weights| {
                for (pair, share) in states.flat_map(|state| self.shares(policy, state)) {
                    let out = weights.at(self.rows.entries_before(pair)..self.rows.entries_before(pair + 1));
                    let given = self.rows.raw(pair).1;
                    out.iter_mut()
                        .zip(given)
                        .for_each(|(out, weight)| *out = weight * (share * self.rows.factor()));
                }
            });
            self.rows.reweighted(weight)
        };
        Bellman {
            first_pair: (0..=states as u32).collect(),
            rows: rows.regrouped((0..=states).map(start).collect()),
            reward: reward.into(),
            reward_error: if sum::largest(&error) == 0.0 { Vec::new() } else { error }.into(),
            leak: leak.into(),
            slack,
            amplifies: self.amplifies,
        }
    }
}

/// Adds up the weights that a state's pairs give to each next state.
#[derive(Default)]
struct Merger {
    next: Vec<u32>,
    weight: Vec<f64>,
    /// What rounding took from each weight, where there are too many terms to do without it.
    lost: Vec<f64>,
    /// An open hash table of places in `next`, each marked with its state plus 1 so that it needs no clearing.
    table: Vec<(u32, u32)>,
}

/// Up to this many entries are added without compensation.
const FEW_ENTRIES: usize = 24;

impl Merger {
    /// The next states, and their weights.
    #[inline(always)]
    fn merge(&mut self, bellman: &Bellman, policy: &Policy, state: usize) -> (&[u32], &[f64]) {
        let entries = bellman.rows.entries(bellman.pairs(state));
        let room = entries.min(bellman.state_count());
        if self.next.len() < room || self.table.is_empty() {
            (self.next, self.weight, self.lost) = (vec![0; room], vec![0.0; room], vec![0.0; room]);
            self.table = vec![(0, 0); (4 * room).next_power_of_two().max(256)];
        }
        let (next, weight, lost, table) =
            (&mut self.next[..], &mut self.weight[..], &mut self.lost[..], &mut self.table[..]);
        let (mask, mark, mut count) = (table.len() - 1, state as u32 + 1, 0);
        for (pair, share) in bellman.shares(policy, state).filter(|&(_, share)| share > 0.0) {
            let ((targets, weights), share) = (bellman.rows.raw(pair), share * bellman.rows.factor());
            // Often an action changes only the rates, and not where they lead.
            if entries <= FEW_ENTRIES
                && targets.len() == count
                && targets.iter().zip(&*next).all(|(a, b)| a == b)
            {
                weight.iter_mut().zip(weights).for_each(|(weight, given)| *weight += share * given);
                continue;
            }
            for (&target, given) in targets.iter().zip(weights) {
                // Hashing the distance makes regular models probe alike from state to state.
                let mut slot = (u64::from(target.wrapping_sub(mark)).wrapping_mul(0x9E37_79B9_7F4A_7C15)
                    >> 32) as usize
                    & mask;
                while table[slot].0 == mark && next[table[slot].1 as usize] != target {
                    slot = (slot + 1) & mask;
                }
                let place = table[slot].1 as usize;
                if table[slot].0 != mark {
                    (table[slot], next[count], weight[count], lost[count]) =
                        ((mark, count as u32), target, share * given, 0.0);
                    count += 1;
                } else if entries <= FEW_ENTRIES {
                    weight[place] += share * given;
                } else {
                    let (total, error) = sum::two_sum(weight[place], share * given);
                    (weight[place], lost[place]) = (total, lost[place] + error);
                }
            }
        }
        if entries > FEW_ENTRIES {
            weight[..count].iter_mut().zip(lost).for_each(|(weight, lost)| *weight += *lost);
        }
        (&next[..count], &weight[..count])
    }
}
