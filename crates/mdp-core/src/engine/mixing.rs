//! The chain that a policy makes of a Bellman operator.

use super::parallel::{self, Ragged};
use super::{Bellman, Rows, Writer, sum};
use crate::Policy;
use crate::engine::sum::Compensated;

impl Bellman<'_> {
    /// The operator with one pair per state: r_π and P_π,γ. The policy must fit the task that this came from.
    pub fn under(&self, policy: &Policy) -> Bellman<'_> {
        if self.is_chain() {
            return self.view();
        }
        if let Some(positions) = policy.positions() {
            return self.chosen(|state| self.pairs_before(state) + positions[state] as usize);
        }
        let states = self.state_count();
        let widest = (0..states).map(|state| self.pairs(state).len()).max().unwrap_or(1);
        let slack = self.slack + policy.slack() + sum::error(widest) + 3.0 * sum::ROUNDING;
        if !self.merging_pays(policy) {
            return self.concatenated(policy, slack);
        }
        let write = |states, writer: &mut Writer| {
            let mut merger = Merger::default();
            for state in states {
                merger.merge(self, policy, state);
                writer.entries(&merger.next, merger.weight.iter().map(|weight| weight.get()));
                let (reward, error, leak) = self.mean_of_pairs(policy, state, slack);
                writer.end_pair(reward, error, leak, 0);
                writer.end_state();
            }
        };
        Bellman {
            amplifies: self.amplifies,
            ..Bellman::write(states, (states, self.entry_count() / 2), slack, write).0
        }
    }

    /// The operator that keeps one pair of each state.
    pub fn chosen(&self, pair_of: impl Fn(usize) -> usize + Sync) -> Bellman<'static> {
        let states = self.state_count();
        let entries = (self.entry_count() as f64 * states as f64 / self.pair_count() as f64) as usize;
        let write = |states, writer: &mut Writer| {
            for state in states {
                let pair = pair_of(state);
                let (next, weight) = self.rows.raw(pair..pair + 1);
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
        let [mut reward, mut size, mut leak] = [Compensated::default(); 3];
        let mut error = 0.0;
        for (pair, share) in self.shares(policy, state) {
            reward.add(share * self.reward[pair]);
            size.add(share * self.reward[pair].abs());
            leak.add(share * self.leak(pair));
            error += share * self.reward_error(pair);
        }
        (reward.get(), 1.01 * (error + slack * (size.get() - reward.get().abs())), leak.get())
    }

    /// Whether a sample of states has enough repeated or unused entries to be worth a new pattern.
    fn merging_pays(&self, policy: &Policy) -> bool {
        let (mut merger, mut before, mut after) = (Merger::default(), 0, 0);
        for state in (0..self.state_count()).step_by(self.state_count().div_ceil(64)) {
            merger.merge(self, policy, state);
            before += self.rows.raw(self.pairs(state)).0.len();
            after += merger.next.len();
        }
        4 * after < 3 * before
    }

    /// The chain whose row for a state is all its pairs' rows end to end.
    fn concatenated(&self, policy: &Policy, slack: f64) -> Bellman<'_> {
        let states = self.state_count();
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
                    let given = self.rows.raw(pair..pair + 1).1;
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
    weight: Vec<Compensated>,
    /// An open hash table of places in `next`, each marked with its state so that it needs no clearing.
    table: Vec<(usize, u32)>,
}

impl Merger {
    #[inline(always)]
    fn merge(&mut self, bellman: &Bellman, policy: &Policy, state: usize) {
        self.next.clear();
        self.weight.clear();
        let room = (4 * bellman.rows.raw(bellman.pairs(state)).0.len().min(bellman.state_count()))
            .next_power_of_two();
        if self.table.len() < room {
            self.table = vec![(usize::MAX, 0); room];
        }
        let mask = self.table.len() - 1;
        for (pair, share) in bellman.shares(policy, state).filter(|&(_, share)| share > 0.0) {
            for (next, weight) in bellman.successors(pair) {
                // Hashing the distance makes regular models probe alike from state to state.
                let mut slot = ((next.wrapping_sub(state) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32)
                    as usize
                    & mask;
                while self.table[slot].0 == state && self.next[self.table[slot].1 as usize] != next as u32 {
                    slot = (slot + 1) & mask;
                }
                if self.table[slot].0 != state {
                    self.table[slot] = (state, self.next.len() as u32);
                    self.next.push(next as u32);
                    self.weight.push(Compensated::default());
                }
                self.weight[self.table[slot].1 as usize].add(share * weight);
            }
        }
    }
}
