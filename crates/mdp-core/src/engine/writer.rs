//! Building one Bellman operator from another.

use std::ops::Range;

use super::parallel::{self, Ragged};
use super::{Bellman, Rows, sum};

/// Collects the rows of a run of states.
#[derive(Debug, Default)]
pub struct Writer {
    pair_ends: Vec<u32>,
    entry_ends: Vec<usize>,
    next: Vec<u32>,
    weight: Vec<f64>,
    reward: Vec<f64>,
    reward_error: Vec<f64>,
    leak: Vec<f64>,
    tag: Vec<u32>,
}

impl Writer {
    /// Adds a weight to the current pair.
    #[inline(always)]
    pub fn entry(&mut self, next: usize, weight: f64) {
        self.next.push(next as u32);
        self.weight.push(weight);
    }

    /// Adds many weights to the current pair.
    #[inline(always)]
    pub fn entries(&mut self, next: &[u32], weight: impl Iterator<Item = f64>) {
        self.next.extend_from_slice(next);
        self.weight.extend(weight);
    }

    /// The weights of the current pair so far.
    #[inline(always)]
    pub fn weights(&mut self) -> &mut [f64] {
        let start = self.entry_ends.last().copied().unwrap_or(0);
        &mut self.weight[start..]
    }

    /// Forgets the current pair.
    pub fn drop_pair(&mut self) {
        let start = self.entry_ends.last().copied().unwrap_or(0);
        self.next.truncate(start);
        self.weight.truncate(start);
    }

    /// Ends the current pair. The tag is the caller's, usually the pair that this one came from.
    #[inline(always)]
    pub fn end_pair(&mut self, reward: f64, reward_error: f64, leak: f64, tag: u32) {
        self.entry_ends.push(self.next.len());
        self.reward.push(reward);
        self.reward_error.push(reward_error);
        self.leak.push(leak);
        self.tag.push(tag);
    }

    /// Ends the current state.
    ///
    /// # Panics
    /// If it has no pair.
    #[inline(always)]
    pub fn end_state(&mut self) {
        assert!(
            self.pair_ends.last().copied().unwrap_or(0) < self.reward.len() as u32,
            "a state needs a pair"
        );
        self.pair_ends.push(self.reward.len() as u32);
    }

    fn with_room(states: usize, pairs: usize, entries: usize) -> Self {
        Self {
            pair_ends: Vec::with_capacity(states),
            entry_ends: Vec::with_capacity(pairs),
            next: Vec::with_capacity(entries),
            weight: Vec::with_capacity(entries),
            reward: Vec::with_capacity(pairs),
            reward_error: Vec::with_capacity(pairs),
            leak: Vec::with_capacity(pairs),
            tag: Vec::with_capacity(pairs),
        }
    }
}

impl Bellman<'_> {
    /// Builds an operator on all threads, and returns it with each pair's tag. `write` writes a run of states.
    /// `size` is about how many pairs and weights there will be, and `slack` the error of the numbers written.
    pub fn write(
        states: usize,
        size: (usize, usize),
        slack: f64,
        write: impl Fn(Range<usize>, &mut Writer) + Sync,
    ) -> (Bellman<'static>, Vec<u32>) {
        let share =
            |total: usize, count: usize| (1.05 * total as f64 * count as f64 / states as f64).ceil() as usize;
        let mut parts = parallel::pieces(
            0..states,
            |state| share(size.0 + size.1, state),
            |piece| {
                let mut writer =
                    Writer::with_room(piece.len(), share(size.0, piece.len()), share(size.1, piece.len()));
                write(piece, &mut writer);
                writer
            },
        );
        let (mut first_pair, mut first) = (Vec::with_capacity(states + 1), Vec::with_capacity(size.0 + 1));
        first_pair.push(0);
        first.push(0);
        for part in &parts {
            let (pairs, entries) = (first.len() as u32 - 1, first[first.len() - 1]);
            first_pair.extend(part.pair_ends.iter().map(|end| pairs + end));
            first.extend(part.entry_ends.iter().map(|end| entries + end));
        }
        assert_eq!(first_pair.len(), states + 1);
        let has_errors = parts.iter().any(|part| sum::largest(&part.reward_error) != 0.0);
        let bellman = Bellman {
            first_pair: first_pair.into(),
            rows: Rows::new(
                states,
                first,
                joined(&mut parts, |part| &mut part.next),
                joined(&mut parts, |part| &mut part.weight),
            ),
            reward: joined(&mut parts, |part| &mut part.reward).into(),
            reward_error: if has_errors {
                joined(&mut parts, |part| &mut part.reward_error)
            } else {
                Vec::new()
            }
            .into(),
            leak: joined(&mut parts, |part| &mut part.leak).into(),
            slack,
            amplifies: false,
        };
        (bellman, joined(&mut parts, |part| &mut part.tag))
    }
}

fn joined<T: Copy + Default + Send + Sync>(
    parts: &mut [Writer],
    field: fn(&mut Writer) -> &mut Vec<T>,
) -> Vec<T> {
    if let [only] = parts {
        return std::mem::take(field(only));
    }
    let parts: Vec<Vec<T>> = parts.iter_mut().map(|part| std::mem::take(field(part))).collect();
    let mut starts: Vec<usize> = [0].into_iter().chain(parts.iter().map(Vec::len)).collect();
    parallel::accumulate(&mut starts);
    let mut whole = vec![T::default(); starts[parts.len()]];
    let start = |part: usize| starts[part];
    parallel::for_each(0..parts.len(), start, Ragged::new(&mut whole, &start), |range, mut whole| {
        range.for_each(|part| whole.row(part).copy_from_slice(&parts[part]));
    });
    whole
}
