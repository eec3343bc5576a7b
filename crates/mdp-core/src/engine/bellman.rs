//! A task as the solvers see it.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use super::parallel::{self, Ragged, Split};
use super::{Rows, sum, vectorized};
use crate::Sense;

/// The operator (T v)(s) = max over the pairs of s of r + W v, where W = Pr · γ.
///
/// Every state has a pair: a terminal state gets one that earns nothing and leaks everything. A pair's *leak* is
/// Σ Pr · (1 − γ), the weight that goes to no state. It is summed and never found as 1 − Σ W, so it is exactly 0
/// when it should be, and accurate when it is tiny.
///
/// Each stored weight, leak and reward is within the share [`slack`](Self::slack) of the exact one. A reward may
/// be off by a further [`reward_error`](Self::reward_error), where terms of both signs cancelled in it.
#[derive(Clone, Debug)]
pub struct Bellman<'a> {
    pub(super) first_pair: Cow<'a, [u32]>,
    pub(super) rows: Rows<'a>,
    pub(super) reward: Cow<'a, [f64]>,
    /// One per pair, or empty for none.
    pub(super) reward_error: Cow<'a, [f64]>,
    /// One per stored row, or one for all.
    pub(super) leak: Cow<'a, [f64]>,
    pub(super) slack: f64,
    pub(super) amplifies: bool,
}

/// The signs that occur among some numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Signs {
    /// Some number is above 0.
    pub positive: bool,
    /// Some number is below 0.
    pub negative: bool,
}

impl Signs {
    /// The signs in a slice.
    pub fn of(values: &[f64]) -> Self {
        let (least, greatest) = sum::range(values);
        Self { positive: greatest > 0.0, negative: least < 0.0 }
    }

    /// The signs in either.
    pub fn or(self, other: Self) -> Self {
        Self { positive: self.positive | other.positive, negative: self.negative | other.negative }
    }

    /// Whether both occur.
    pub fn are_mixed(self) -> bool {
        self.positive && self.negative
    }
}

impl<'a> Bellman<'a> {
    /// The number of states.
    #[inline(always)]
    pub fn state_count(&self) -> usize {
        self.first_pair.len() - 1
    }

    /// The number of pairs.
    #[inline(always)]
    pub fn pair_count(&self) -> usize {
        self.reward.len()
    }

    /// The number of stored weights.
    pub fn entry_count(&self) -> usize {
        self.rows.entries_before(self.pair_count())
    }

    /// Whether every state has just one pair.
    pub fn is_chain(&self) -> bool {
        self.pair_count() == self.state_count()
    }

    /// The number of pairs of the states before `state`.
    #[inline(always)]
    pub fn pairs_before(&self, state: usize) -> usize {
        self.first_pair[state] as usize
    }

    /// The pairs and weights of the states before `state`, as a measure of work.
    #[inline(always)]
    pub fn work_before(&self, state: usize) -> usize {
        self.pairs_before(state) + self.rows.entries_before(self.pairs_before(state))
    }

    /// The pairs of a state.
    #[inline(always)]
    pub fn pairs(&self, state: usize) -> Range<usize> {
        self.pairs_before(state)..self.pairs_before(state + 1)
    }

    /// The state of a pair, by binary search.
    pub fn state(&self, pair: usize) -> usize {
        self.first_pair.partition_point(|&first| first as usize <= pair) - 1
    }

    /// W, with one row per pair.
    #[inline(always)]
    pub fn rows(&self) -> &Rows<'a> {
        &self.rows
    }

    /// The next states of a pair, each with its positive weight.
    #[inline(always)]
    pub fn successors(&self, pair: usize) -> impl Iterator<Item = (usize, f64)> + Clone + use<'_> {
        self.rows.row(pair)
    }

    /// The mean reward of each pair.
    #[inline(always)]
    pub fn rewards(&self) -> &[f64] {
        &self.reward
    }

    /// What cancellation may have added to a pair's reward.
    #[inline(always)]
    pub fn reward_error(&self, pair: usize) -> f64 {
        self.reward_error.get(pair).copied().unwrap_or(0.0)
    }

    /// The [`reward_error`](Self::reward_error) of each pair, or nothing if all are 0.
    #[inline(always)]
    pub fn reward_errors(&self) -> &[f64] {
        &self.reward_error
    }

    /// The signs that the exact rewards may have.
    pub fn reward_signs(&self) -> Signs {
        let doubtful =
            self.reward_error.iter().zip(self.rewards()).any(|(error, reward)| *error > reward.abs());
        Signs::of(&self.reward).or(Signs { positive: doubtful, negative: doubtful })
    }

    /// Whether a pair's reward is exactly 0.
    #[inline(always)]
    pub fn earns_nothing(&self, pair: usize) -> bool {
        self.reward[pair] == 0.0 && self.reward_error(pair) == 0.0
    }

    /// The weight of a pair that goes to no state.
    #[inline(always)]
    pub fn leak(&self, pair: usize) -> f64 {
        self.leak[self.rows.stored(pair).min(self.leak.len() - 1)]
    }

    /// The least and the greatest leak.
    pub fn leak_range(&self) -> (f64, f64) {
        sum::range(&self.leak)
    }

    /// An upper bound on the sum of any pair's exact weights.
    pub fn growth(&self) -> f64 {
        match self.leak_range().0 {
            least if !self.amplifies => 1.0 - least * (1.0 - self.slack),
            least => (1.0 - least) * (1.0 + 4.0 * self.slack) + 4.0 * self.slack,
        }
    }

    /// Whether a factor above 1 may be among the discounts. A leak is then a sum of terms of both signs, with no
    /// relative accuracy.
    pub fn amplifies(&self) -> bool {
        self.amplifies
    }

    /// The relative error of the stored numbers.
    pub fn slack(&self) -> f64 {
        self.slack
    }

    /// A bound on the error of a computed r + W v, as a share of |r| + W |v|.
    pub fn noise(&self) -> f64 {
        // The last factor covers the products of these small terms, and the arithmetic on the bounds themselves.
        (self.slack + self.rows.rounding()) * 1.01
    }

    /// A borrowed copy.
    pub fn view(&self) -> Bellman<'_> {
        Bellman {
            first_pair: (&*self.first_pair).into(),
            rows: self.rows.view(),
            reward: (&*self.reward).into(),
            reward_error: (&*self.reward_error).into(),
            leak: (&*self.leak).into(),
            slack: self.slack,
            amplifies: self.amplifies,
        }
    }

    /// A copy that borrows nothing.
    pub fn into_owned(self) -> Bellman<'static> {
        Bellman {
            first_pair: self.first_pair.into_owned().into(),
            rows: self.rows.into_owned(),
            reward: self.reward.into_owned().into(),
            reward_error: self.reward_error.into_owned().into(),
            leak: self.leak.into_owned().into(),
            slack: self.slack,
            amplifies: self.amplifies,
        }
    }

    /// The same operator with other rewards, and their errors if they have any.
    pub fn with_rewards(self, reward: Vec<f64>, reward_error: Vec<f64>) -> Self {
        assert!(reward.len() == self.pair_count() && [0, reward.len()].contains(&reward_error.len()));
        Self { reward: reward.into(), reward_error: reward_error.into(), ..self }
    }

    /// The same operator with every weight times a factor in `[0, 1]`.
    pub fn scaled(self, factor: f64) -> Self {
        let leak = self.leak.iter().map(|leak| (1.0 - factor) + factor * leak).collect();
        Self { rows: self.rows.times(factor), leak, slack: self.slack + 4.0 * sum::ROUNDING, ..self }
    }

    /// The operator to maximise.
    pub fn oriented(mut self, sense: Sense) -> Self {
        if sense == Sense::Minimize {
            self.reward = self.reward.iter().map(|&reward| sense.orient(reward)).collect();
        }
        self
    }

    /// r + W v for one pair, and a bound on its error, given each state's value and error. Values may be infinite.
    #[inline]
    pub fn action_value(&self, pair: usize, known: impl Fn(usize) -> (f64, f64)) -> (f64, f64) {
        let (mut q, mut size, mut inherited) = (sum::Compensated::default(), self.reward[pair].abs(), 0.0);
        q.add(self.reward[pair]);
        for (next, weight) in self.successors(pair) {
            let (value, error) = known(next);
            q.add(weight * value);
            size += weight * value.abs();
            inherited += weight * error;
        }
        let noise = self.slack + 4.0 * sum::ROUNDING;
        let error = (noise * size + inherited + self.reward_error(pair)) * (1.0 + 2.0 * self.noise());
        (q.get(), if q.get().is_finite() { error } else { 0.0 })
    }

    /// Computes r + W v for every pair, on all threads. `leaf` gets a run of states, the values of their pairs
    /// and its part of `output`; mark it `#[inline(always)]`, so that it is vectorised too.
    pub fn sweep<O: Split, R: Send>(
        &self,
        v: &[f64],
        output: O,
        leaf: impl Fn(Range<usize>, &[f64], O) -> R + Sync,
        merge: impl Fn(R, R) -> R + Sync,
    ) -> R {
        thread_local!(static SCRATCH: Cell<Vec<f64>> = const { Cell::new(Vec::new()) });
        let all_zero = v.iter().all(|&value| value == 0.0);
        let shared = self.rows.distinct().filter(|_| !all_zero).map(|(distinct, stored)| {
            let mut products = vec![0.0; distinct.count()];
            distinct.multiply(v, &mut products);
            (products, stored)
        });
        let piece = |states: Range<usize>, output| {
            let pairs = self.pairs_before(states.start)..self.pairs_before(states.end);
            let mut scratch = SCRATCH.take();
            scratch.resize(pairs.len().max(scratch.len()), 0.0);
            let q = &mut scratch[..pairs.len()];
            if all_zero {
                q.copy_from_slice(&self.reward[pairs]);
            } else if let Some((products, stored)) = &shared {
                for ((q, reward), &row) in q.iter_mut().zip(&self.reward[pairs.clone()]).zip(&stored[pairs]) {
                    *q = reward + products[row as usize];
                }
            } else {
                // One state alone may have enough pairs to share out.
                let work = |pair| self.rows.entries_before(pair) / 2;
                parallel::for_each(pairs, work, &mut *q, |pairs, q| self.action_values_of(pairs, v, q));
            }
            let result = vectorized(
                #[inline(always)]
                || leaf(states, q, output),
            );
            SCRATCH.set(scratch);
            result
        };
        let work = |state| if shared.is_some() { self.pairs_before(state) } else { self.work_before(state) };
        parallel::reduce(0..self.state_count(), work, output, piece, merge)
    }

    /// r + W v for every pair.
    pub fn action_values(&self, v: &[f64]) -> Vec<f64> {
        let mut q = vec![0.0; self.pair_count()];
        let work = |pair| self.rows.entries_before(pair);
        parallel::for_each(0..q.len(), work, &mut q[..], |pairs, q| self.action_values_of(pairs, v, q));
        q
    }

    /// r + W v for a run of pairs, on this thread.
    pub fn action_values_of(&self, pairs: Range<usize>, v: &[f64], q: &mut [f64]) {
        vectorized(
            #[inline(always)]
            || self.rows.multiply_add(pairs.clone(), v, &self.reward[pairs], q),
        );
    }

    /// One result per pair, from the state and the pair, on all threads.
    pub fn map_pairs<T: Send + Clone + Default>(&self, f: impl Fn(usize, usize) -> T + Sync) -> Vec<T> {
        let mut results = vec![T::default(); self.pair_count()];
        let offset = |state| self.pairs_before(state);
        let output = Ragged::new(&mut results, &offset);
        parallel::for_each(
            0..self.state_count(),
            |state| self.work_before(state),
            output,
            |states, mut output| {
                for state in states {
                    output
                        .row(state)
                        .iter_mut()
                        .zip(self.pairs(state))
                        .for_each(|(out, pair)| *out = f(state, pair));
                }
            },
        );
        results
    }
}
