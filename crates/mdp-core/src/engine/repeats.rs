//! Rows that repeat, stored once.
//!
//! In savings and inventory models an action picks a post-decision state, and only that decides where the process
//! goes. A backup then needs one product for each distinct row, however many pairs share it.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::kernel::AHEAD;
use super::lowering::weigh;
use super::{Rows, lanes, prefetch, vectorized};
use crate::{Outcomes, Signal, Task};

/// Sharing is worth it if the average row occurs this often.
const COPIES: usize = 8;

struct Table<'a> {
    outcomes: Outcomes<'a>,
    gamma: &'a Signal,
}

impl Table<'_> {
    /// The outcomes of a run of pairs.
    #[inline(always)]
    fn rows(&self, pairs: &Range<usize>) -> Range<usize> {
        self.outcomes.first[pairs.start]..self.outcomes.first[pairs.end]
    }

    /// Some pairs' own discounts, if they are not implied by their next states.
    #[inline(always)]
    fn own_gamma(&self, pairs: Range<usize>) -> &[f64] {
        match self.gamma {
            Signal::PerOutcome(gamma) => &gamma[self.rows(&pairs)],
            Signal::PerPair(gamma) => &gamma[pairs],
            _ => &[],
        }
    }

    #[inline(always)]
    fn hash(&self, pair: usize) -> u64 {
        let (Outcomes { next, probability, .. }, row) = (self.outcomes, self.outcomes.of(pair));
        let (ends, middle) = ((next[row.start], next[row.end - 1]), row.start.midpoint(row.end));
        let gamma = self.own_gamma(pair..pair + 1).first().map_or(0, |gamma| gamma.to_bits());
        let sample = probability[row.start].to_bits().rotate_left(32) ^ probability[middle].to_bits();
        FixedState::default().hash_one((ends, sample, gamma))
    }

    /// Whether the `count` pairs from `a` on have the rows of those from `b` on.
    #[inline(always)]
    fn equal(&self, a: usize, b: usize, count: usize) -> bool {
        let Outcomes { first, next, probability, .. } = self.outcomes;
        let (rows_a, rows_b) = (self.rows(&(a..a + count)), self.rows(&(b..b + count)));
        let mut differing = 0;
        for (end_a, end_b) in first[a + 1..=a + count].iter().zip(&first[b + 1..=b + count]) {
            differing |= (end_a - rows_a.start) ^ (end_b - rows_b.start);
        }
        differing == 0
            && same(&next[rows_a.clone()], &next[rows_b.clone()], u64::from)
            && same(&probability[rows_a], &probability[rows_b], f64::to_bits)
                & same(self.own_gamma(a..a + count), self.own_gamma(b..b + count), f64::to_bits)
    }

    /// Whether a sample has as many repeats as it would if the average row had [`COPIES`].
    fn repeats_often(&self, pairs: usize) -> bool {
        let draws = (4 * pairs.isqrt()).min(pairs / 2);
        let sample: HashSet<usize> =
            (0..draws).map(|draw| FixedState::default().hash_one(draw) as usize % pairs).collect();
        let distinct: HashSet<u64> = sample.iter().map(|&pair| self.hash(pair)).collect();
        2 * pairs * (sample.len() - distinct.len()) >= COPIES * sample.len().pow(2)
    }

    /// Numbers the distinct rows of some pairs, and returns one pair with each, unless there are too many.
    #[inline(always)]
    fn number(&self, pairs: Range<usize>, stored: &mut [u32]) -> Option<Vec<usize>> {
        let (mut latest, mut examples, most) = (HashMap::default(), Vec::new(), pairs.len() / 3);
        let mut pair = pairs.start;
        while pair < pairs.end {
            let matched = pair;
            // What followed a row the last time is likely to follow it now, and is still in the cache.
            if let Some(earlier) = latest.insert(self.hash(pair), pair) {
                let back = pair - earlier;
                for count in [16, 4, 1] {
                    while pair + count <= pairs.end && self.equal(pair - back, pair, count) {
                        (pair - pairs.start..pair - pairs.start + count)
                            .for_each(|i| stored[i] = stored[i - back]);
                        pair += count;
                    }
                }
            }
            if pair == matched {
                stored[pair - pairs.start] = examples.len() as u32;
                examples.push(pair);
                pair += 1;
                if examples.len() > most {
                    return None;
                }
            }
        }
        Some(examples)
    }
}

/// Whether two slices of one length have the same bits.
#[inline(always)]
fn same<T: Copy>(a: &[T], b: &[T], bits: impl Fn(T) -> u64) -> bool {
    const RUN: usize = 8;
    let (Some(last_a), Some(last_b)) = (a.last_chunk::<RUN>(), b.last_chunk::<RUN>()) else {
        return (0..a.len()).all(|i| bits(a[i]) == bits(b[i]));
    };
    // The last run may overlap the one before it, so that no element is compared alone.
    let mut differing: [u64; RUN] = lanes(|lane| bits(last_a[lane]) ^ bits(last_b[lane]));
    let (runs_a, runs_b) = (a.as_chunks::<RUN>().0, b.as_chunks::<RUN>().0);
    prefetch(b, b.len() + 2 * AHEAD);
    for run in 0..runs_a.len().min(runs_b.len()) {
        prefetch(b, run * RUN + 2 * AHEAD);
        differing = lanes(|lane| differing[lane] | (bits(runs_a[run][lane]) ^ bits(runs_b[run][lane])));
    }
    differing.iter().fold(0, |any, lane| any | lane) == 0
}

/// A task's weights and the leak of each distinct row, if few of its rows are distinct.
pub(super) fn shared(task: &Task) -> Option<(Rows<'_>, Vec<f64>)> {
    let (dynamics, gamma) = (task.dynamics(), task.discount().signal());
    let (table, pairs) = (Table { outcomes: dynamics.outcomes(), gamma }, dynamics.pair_count());
    let suits = pairs >= COPIES * dynamics.state_count().max(256) && dynamics.outcome_count() >= 3 * pairs;
    if !suits
        || dynamics.has_terminal_states()
        || matches!(gamma, Signal::PerState(_))
        || !table.repeats_often(pairs)
    {
        return None;
    }
    // The pieces depend on the size alone, as the result must.
    let (mut stored, piece) = (vec![0; pairs], pairs.div_ceil((pairs >> 18).next_power_of_two().min(8)));
    let number = |(index, stored): (usize, &mut [u32])| {
        vectorized(
            #[inline(always)]
            || table.number(index * piece..index * piece + stored.len(), stored),
        )
    };
    let pieces: Vec<Vec<usize>> =
        stored.par_chunks_mut(piece).enumerate().map(number).collect::<Option<_>>()?;
    let mut across = vec![0; pieces.iter().map(Vec::len).sum()];
    let (outcomes, mut known) = (table.outcomes, HashMap::<u64, (usize, u32)>::default());
    let (mut first, mut next, mut weight, mut leak) = (vec![0], Vec::new(), Vec::new(), Vec::new());
    for (&pair, number) in pieces.iter().flatten().zip(&mut across) {
        if let Some(&(_, earlier)) =
            known.get(&table.hash(pair)).filter(|earlier| table.equal(earlier.0, pair, 1))
        {
            *number = earlier;
            continue;
        }
        *number = leak.len() as u32;
        known.insert(table.hash(pair), (pair, *number));
        let (row, start) = (outcomes.of(pair), next.len());
        next.extend(&outcomes.next[row.clone()]);
        let along = gamma.along(0, pair, row.clone());
        let gamma: Vec<f64> = next[start..].iter().enumerate().map(|(i, &next)| along.get(i, next)).collect();
        weight.resize(next.len(), 0.0);
        leak.push(weigh(&outcomes.probability[row], outcomes.mass(pair), &gamma, &mut weight[start..]));
        first.push(next.len());
    }
    let mut across = &across[..];
    let numbers: Vec<&[u32]> =
        pieces.iter().map(|examples| across.split_off(..examples.len())).collect::<Option<_>>()?;
    let renumber =
        |(stored, own): (&mut [u32], &[u32])| stored.iter_mut().for_each(|row| *row = own[*row as usize]);
    stored.par_chunks_mut(piece).zip(numbers).for_each(renumber);
    Some((Rows::repeating(dynamics, Rows::new(dynamics.state_count(), first, next, weight), stored), leak))
}
