//! Dynamics as plain arrays, before they are checked.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::engine::parallel::Ragged;
use crate::engine::{lanes, parallel, sum, vectorized};
use crate::{ActionSets, Dynamics, Error, Fault, MASS_TOLERANCE, MAX_INDEX, Result};

/// The outcomes of every pair, unchecked. [`Draft::build`] turns them into [`Dynamics`] without copying.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Draft {
    /// The pairs.
    pub actions: ActionSets,
    /// Pair `p` has the outcomes `first_outcome[p]..first_outcome[p + 1]`.
    pub first_outcome: Vec<usize>,
    /// Each outcome's next state. A pair may repeat one.
    pub next: Vec<u32>,
    /// Each outcome's probability.
    pub probability: Vec<f64>,
}

/// Where [`Draft::from_columns`] moved the rows of a table.
#[derive(Clone, Debug)]
pub struct RowOrder(Option<Vec<usize>>);

impl RowOrder {
    /// The row that became an outcome.
    pub fn row(&self, outcome: usize) -> usize {
        self.0.as_ref().map_or(outcome, |rows| rows[outcome])
    }

    /// Puts another column of the table into the order of the outcomes.
    pub fn apply<T: Copy + Default + Send + Sync>(&self, column: Vec<T>) -> Vec<T> {
        match &self.0 {
            Some(rows) => {
                let mut ordered = vec![T::default(); rows.len()];
                parallel::for_each(
                    0..rows.len(),
                    |_| 0,
                    &mut ordered[..],
                    |range, ordered| {
                        ordered.iter_mut().zip(&rows[range]).for_each(|(out, &row)| *out = column[row]);
                    },
                );
                ordered
            }
            None => column,
        }
    }
}

impl Draft {
    /// Groups a table with one row per outcome, in any order. A state's actions keep the order in which they
    /// first appear, and a state without rows is terminal.
    pub fn from_columns(
        states: usize,
        state: &[u32],
        action: &[u32],
        next: Vec<u32>,
        probability: Vec<f64>,
    ) -> Result<(Self, RowOrder)> {
        Error::unless_within("states", states, MAX_INDEX)?;
        for (what, found) in
            [("action", action.len()), ("next", next.len()), ("probability", probability.len())]
        {
            Error::unless_length(what, found, state.len())?;
        }
        if let Some((first_pair, action, first_outcome)) = grouped_already(states, state, action, &next) {
            return Ok((
                Self { actions: ActionSets::new(first_pair, action)?, first_outcome, next, probability },
                RowOrder(None),
            ));
        }
        let (first_row, mut rows) = by_state(states, state)?;
        let start = |state: usize| first_row[state];
        let mut first_pair = vec![0; states + 1];
        let group = |states: Range<usize>, (mut rows, counts): (Ragged<usize, _>, &mut [u32])| {
            let mut pairs = Vec::new();
            for (state, count) in states.zip(counts) {
                let (rows, before, mut end) = (rows.row(state), pairs.len(), start(state));
                group_by_action(rows, action);
                for pair in rows.chunk_by_mut(|&a, &b| action[a] == action[b]) {
                    sort_by_next(pair, &next);
                    end += pair.len();
                    pairs.push((action[pair[0]], end));
                }
                *count = (pairs.len() - before) as u32;
            }
            vec![pairs]
        };
        let output = (Ragged::new(&mut rows, &start), &mut first_pair[1..]);
        let pieces = parallel::reduce(0..states, start, output, group, parallel::chained);
        Error::unless_within("state-action pairs", pieces.iter().map(Vec::len).sum(), MAX_INDEX)?;
        parallel::accumulate(&mut first_pair);
        let (mut actions, mut first_outcome) = (Vec::new(), vec![0]);
        for &(action, end) in pieces.iter().flatten() {
            actions.push(action);
            first_outcome.push(end);
        }
        let order = RowOrder((!rows.is_sorted()).then_some(rows));
        let actions = ActionSets::new(first_pair, actions)?;
        Ok((
            Self { actions, first_outcome, next: order.apply(next), probability: order.apply(probability) },
            order,
        ))
    }

    /// The outcomes of a pair.
    pub fn outcomes(&self, pair: usize) -> Range<usize> {
        self.first_outcome[pair]..self.first_outcome[pair + 1]
    }

    /// Checks the draft. Each pair's probabilities must sum to within [`MASS_TOLERANCE`] of 1.
    pub fn build(self) -> Result<Dynamics> {
        Dynamics::checked(self, MASS_TOLERANCE)
    }

    /// Like [`build`](Self::build), but the probabilities are weights with any positive sum.
    pub fn build_normalized(self) -> Result<Dynamics> {
        Dynamics::checked(self, f64::MAX)
    }

    /// Every pair that [`build`](Self::build) would refuse, with the reason.
    pub fn faults(&self) -> Result<impl Iterator<Item = (usize, Fault)>> {
        self.check_shape()?;
        let faults = |pairs: Range<usize>| -> Vec<_> {
            pairs.filter_map(|pair| Some((pair, self.mass(pair, MASS_TOLERANCE).err()?))).collect()
        };
        Ok(parallel::pieces(0..self.actions.pair_count(), |pair| self.first_outcome[pair], faults)
            .into_iter()
            .flatten())
    }

    pub(crate) fn check_shape(&self) -> Result<()> {
        Error::unless_length("first_outcome", self.first_outcome.len(), self.actions.pair_count() + 1)?;
        Error::unless_length("probability", self.probability.len(), self.next.len())?;
        let first = &self.first_outcome;
        if first[0] != 0 || !first.is_sorted() || first[first.len() - 1] != self.next.len() {
            return Err(Error::Malformed("the pairs' offsets must ascend from 0 to the number of outcomes"));
        }
        Ok(())
    }

    /// The sum of a pair's probabilities, if the pair is valid.
    #[inline]
    pub(crate) fn mass(&self, pair: usize, tolerance: f64) -> Result<f64, Fault> {
        let (next, probability) = (&self.next[self.outcomes(pair)], &self.probability[self.outcomes(pair)]);
        let last = next.iter().fold(0, |last, &next| next.max(last)) as usize;
        if last >= self.actions.state_count() {
            return Err(Fault::NextState(last));
        }
        crate::distribution::mass(probability, tolerance).map_err(|(_, fault)| fault)
    }

    /// The same rows with each next state once, in order, and probabilities divided by their sum.
    pub(crate) fn merged(&self) -> (Vec<usize>, Vec<u32>, Vec<f64>) {
        let (mut first, mut next, mut probability) = (vec![0], Vec::new(), Vec::new());
        let mut row = Vec::new();
        for pair in 0..self.actions.pair_count() {
            row.clear();
            row.extend(self.outcomes(pair).map(|o| (self.next[o], self.probability[o])));
            row.sort_by_key(|&(next, _)| next);
            let mass = sum::of(&self.probability[self.outcomes(pair)]);
            for same in row.chunk_by(|a, b| a.0 == b.0) {
                next.push(same[0].0);
                probability.push(sum::by(same.len(), |i| same[i].1) / mass);
            }
            first.push(next.len());
        }
        (first, next, probability)
    }
}

/// Each state's first pair, and each pair's action and first row, if the rows ascend by state, action and next state.
fn grouped_already(
    states: usize,
    state: &[u32],
    action: &[u32],
    next: &[u32],
) -> Option<(Vec<u32>, Vec<u32>, Vec<usize>)> {
    let pair = |row: usize| u64::from(state[row]) << 32 | u64::from(action[row]);
    let starts = |rows: Range<usize>| {
        let mut starts = Vec::new();
        for row in rows {
            if row == 0 || pair(row) > pair(row - 1) {
                starts.push(row);
            } else if (pair(row) < pair(row - 1)) | (next[row] < next[row - 1]) {
                return None;
            }
        }
        Some(starts)
    };
    let mut first =
        parallel::pieces(0..state.len(), |_| 0, starts).into_iter().collect::<Option<Vec<_>>>()?.concat();
    if *state.last()? as usize >= states || first.len() > MAX_INDEX {
        return None;
    }
    let mut first_pair = vec![0; states + 1];
    first.iter().for_each(|&row| first_pair[state[row] as usize + 1] += 1);
    parallel::accumulate(&mut first_pair);
    let actions = first.iter().map(|&row| action[row]).collect();
    first.push(state.len());
    Some((first_pair, actions, first))
}

/// The rows in order of their state, and where each state's begin.
fn by_state(states: usize, state: &[u32]) -> Result<(Vec<usize>, Vec<usize>)> {
    let mut first = vec![0; states + 1];
    for run in state.chunk_by(u32::eq) {
        Error::unless_state(run[0] as usize, states)?;
        first[run[0] as usize + 1] += run.len();
    }
    parallel::accumulate(&mut first);
    let (mut rows, mut free, mut row) = (vec![0; state.len()], first.clone(), 0);
    for run in state.chunk_by(u32::eq) {
        let free = &mut free[run[0] as usize];
        rows[*free..*free + run.len()].iter_mut().zip(row..).for_each(|(place, row)| *place = row);
        (*free, row) = (*free + run.len(), row + run.len());
    }
    Ok((first, rows))
}

/// Sorts one state's rows by the first appearance of their action.
fn group_by_action(rows: &mut [usize], action: &[u32]) {
    if !rows.is_sorted_by_key(|&row| action[row]) {
        let mut rank = foldhash::HashMap::default();
        rows.iter().for_each(|&row| _ = rank.entry(action[row]).or_insert(row));
        rows.sort_by_cached_key(|&row| rank[&action[row]]);
    }
}

/// Sorts one pair's rows by next state, and keeps those with the same one in order.
fn sort_by_next(pair: &mut [usize], next: &[u32]) {
    const SHORT: usize = 32;
    if pair.len() > SHORT || pair.iter().any(|&row| next[row] > i32::MAX as u32 / SHORT as u32) {
        return pair.sort_by_key(|&row| next[row]);
    } else if pair.is_sorted_by_key(|&row| next[row]) {
        return;
    }
    let (mut rows, mut keys) = ([0; SHORT], [0; SHORT]);
    for (i, &row) in pair.iter().enumerate() {
        (rows[i], keys[i]) = (row, (next[row] as usize * SHORT + i) as i32);
    }
    // Counting each row's rank has no branch to mispredict.
    let ranks = vectorized(
        #[inline(always)]
        || {
            let mut ranks = [0_u32; SHORT];
            for &key in &keys[..pair.len()] {
                ranks = lanes(|i| ranks[i] + u32::from(key < keys[i]));
            }
            sum::in_order(ranks)
        },
    );
    (0..pair.len()).for_each(|i| pair[ranks[i] as usize] = rows[i]);
}
