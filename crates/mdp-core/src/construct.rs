//! The ways to write dynamics down.

use std::hash::Hash;

use indexmap::IndexSet;
use sprs::{CsMatViewI, SpIndex};

use crate::{ActionSets, Discount, Draft, Dynamics, Error, Fault, MAX_INDEX, Result, RowOrder, Signal, Task};

impl Dynamics {
    /// From rows `(state, action, next state, probability)` in any order. Every state needs a row, since a
    /// missing one is usually a mistake.
    pub fn from_outcomes(rows: impl IntoIterator<Item = (usize, usize, usize, f64)>) -> Result<Self> {
        Self::from_outcomes_with_terminals(rows, &[])
    }

    /// Like [`from_outcomes`](Self::from_outcomes), where the listed states are terminal and have no rows.
    pub fn from_outcomes_with_terminals(
        rows: impl IntoIterator<Item = (usize, usize, usize, f64)>,
        terminal: &[usize],
    ) -> Result<Self> {
        Ok(from_rows(rows, terminal)?.0)
    }

    /// From a closure that gives the `(next state, probability)` outcomes of each state and action. An action
    /// without outcomes is unavailable in that state, and a state left without actions is terminal.
    ///
    /// ```
    /// # use mdp_core::Dynamics;
    /// let ring = Dynamics::from_fn(5, 2, |s, a| [((s + a) % 5, 0.9), (0, 0.1)])?;
    /// assert_eq!(ring.pair_count(), 10);
    /// # Ok::<(), mdp_core::Error>(())
    /// ```
    pub fn from_fn<O: IntoIterator<Item = (usize, f64)>>(
        states: usize,
        actions: usize,
        mut outcomes: impl FnMut(usize, usize) -> O,
    ) -> Result<Self> {
        Error::unless_within("states", states, MAX_INDEX)?;
        let mut writer = DraftWriter::default();
        for state in 0..states {
            for action in 0..actions {
                writer.pair(action, outcomes(state, action))?;
            }
            writer.end_state();
        }
        writer.finish()?.build()
    }

    /// From one states × states matrix per action. An empty row makes the action unavailable in that state.
    pub fn from_matrices<I: SpIndex, P: SpIndex>(matrices: &[CsMatViewI<'_, f64, I, P>]) -> Result<Self> {
        let states = matrices.first().ok_or(Error::NoStates)?.rows();
        for matrix in matrices {
            Error::unless_length("a matrix's row", matrix.cols(), states)?;
            Error::unless_length("a matrix's column", matrix.rows(), states)?;
        }
        let matrices: Vec<_> = matrices.iter().map(|matrix| matrix.to_csr()).collect();
        Self::from_fn(states, matrices.len(), |state, action| {
            let (row, matrix) = (matrices[action].indptr().outer_inds_sz(state), &matrices[action]);
            row.map(|entry| (matrix.indices()[entry].index(), matrix.data()[entry]))
        })
    }

    /// From a pairs × states matrix, whose rows follow the pairs of `actions`.
    pub fn from_pair_matrix<I: SpIndex, P: SpIndex>(
        actions: ActionSets,
        matrix: CsMatViewI<'_, f64, I, P>,
    ) -> Result<Self> {
        Error::unless_length("the matrix's row", matrix.cols(), actions.state_count())?;
        let (first, next, probability) = matrix.to_csr().into_raw_storage();
        let first_outcome = first.iter().map(|offset| offset.index() - first[0].index()).collect();
        Draft { actions, first_outcome, next: next.iter().map(|n| n.index() as u32).collect(), probability }
            .build()
    }

    /// From the states that `successors` reaches, in breadth-first order, and with them the list of those states.
    ///
    /// `successors` gives a state's `(action, next state, probability)` outcomes; none makes it terminal. More
    /// than `limit` states is an error, so that an infinite model ends.
    ///
    /// ```
    /// # use mdp_core::Dynamics;
    /// let (walk, states) = Dynamics::explore([(0, 0)], 1000, |&(x, y): &(u8, u8)| {
    ///     if x + y == 3 { vec![] } else { vec![(0, (x + 1, y), 0.5), (0, (x, y + 1), 0.5)] }
    /// })?;
    /// assert_eq!((walk.state_count(), states[1]), (10, (1, 0)));
    /// # Ok::<(), mdp_core::Error>(())
    /// ```
    pub fn explore<S: Hash + Eq, O: IntoIterator<Item = (usize, S, f64)>>(
        starts: impl IntoIterator<Item = S>,
        limit: usize,
        mut successors: impl FnMut(&S) -> O,
    ) -> Result<(Self, Vec<S>)> {
        let mut seen: IndexSet<S, foldhash::fast::RandomState> = starts.into_iter().collect();
        let mut columns = Columns::default();
        let mut state = 0;
        while state < seen.len() {
            for (action, next, probability) in successors(&seen[state]) {
                columns.push((state, action, seen.insert_full(next).0, probability))?;
                Error::unless_within("states", seen.len(), limit)?;
            }
            state += 1;
        }
        Ok((columns.group(seen.len())?.0.build()?, seen.into_iter().collect()))
    }
}

impl Task {
    /// Dynamics and a task at once, from rows `(state, action, next state, probability, reward, γ)` in any
    /// order. Rows that repeat a transition are separate outcomes, which is how a random reward or a random
    /// discount is written.
    pub fn from_outcomes(
        rows: impl IntoIterator<Item = (usize, usize, usize, f64, f64, f64)>,
    ) -> Result<Self> {
        let (mut reward, mut gamma) = (Vec::new(), Vec::new());
        let rows = rows.into_iter().map(|(s, a, next, p, r, g)| {
            reward.push(r);
            gamma.push(g);
            (s, a, next, p)
        });
        let (dynamics, order) = from_rows(rows, &[])?;
        Task::new(&dynamics)
            .with_reward(Signal::per_outcome(order.apply(reward)))
            .with_discount(Discount::new(Signal::per_outcome(order.apply(gamma))))
            .build()
    }
}

fn from_rows(
    rows: impl IntoIterator<Item = (usize, usize, usize, f64)>,
    terminal: &[usize],
) -> Result<(Dynamics, RowOrder)> {
    let mut columns = Columns::default();
    rows.into_iter().try_for_each(|row| columns.push(row))?;
    let indices =
        columns.state.iter().chain(&columns.next).map(|&s| s as usize).chain(terminal.iter().copied());
    let states = indices.max().map_or(0, |last| last.saturating_add(1));
    // Among this many states one must lack rows, so a stray huge index allocates nothing.
    let mut known = vec![false; states.min(columns.state.len() + terminal.len() + 1)];
    let mut mark = |state: usize| known.get_mut(state).is_some_and(|known| std::mem::replace(known, true));
    columns.state.iter().for_each(|&state| _ = mark(state as usize));
    if terminal.iter().any(|&state| mark(state)) {
        return Err(Error::Malformed("a terminal state must be listed once, and have no rows"));
    }
    if let Some(state) = known.iter().position(|known| !known) {
        return Err(Fault::DeadEnd.at_state(state));
    }
    let (draft, order) = columns.group(states)?;
    Ok((draft.build()?, order))
}

fn narrow(what: &'static str, index: usize) -> Result<u32> {
    Error::unless_within(what, index.saturating_add(1), MAX_INDEX).map(|()| index as u32)
}

#[derive(Default)]
struct Columns {
    state: Vec<u32>,
    action: Vec<u32>,
    next: Vec<u32>,
    probability: Vec<f64>,
}

impl Columns {
    fn push(&mut self, (state, action, next, probability): (usize, usize, usize, f64)) -> Result<()> {
        self.state.push(narrow("states", state)?);
        self.action.push(narrow("actions", action)?);
        self.next.push(narrow("states", next)?);
        self.probability.push(probability);
        Ok(())
    }

    fn group(self, states: usize) -> Result<(Draft, RowOrder)> {
        Draft::from_columns(states, &self.state, &self.action, self.next, self.probability)
    }
}

/// Writes a [`Draft`] state by state, with no second copy of it in memory.
#[derive(Debug)]
pub struct DraftWriter {
    first_pair: Vec<u32>,
    action: Vec<u32>,
    first_outcome: Vec<usize>,
    next: Vec<u32>,
    probability: Vec<f64>,
    row: Vec<(usize, f64)>,
}

impl Default for DraftWriter {
    fn default() -> Self {
        let (action, next, probability, row) = Default::default();
        Self { first_pair: vec![0], action, first_outcome: vec![0], next, probability, row }
    }
}

impl DraftWriter {
    /// Gives the current state an action with these `(next state, probability)` outcomes, unless there are
    /// none. The outcomes are put in order of next state; repeats keep their order.
    pub fn pair(&mut self, action: usize, outcomes: impl IntoIterator<Item = (usize, f64)>) -> Result<()> {
        self.row.clear();
        self.row.extend(outcomes);
        if self.row.is_empty() {
            return Ok(());
        }
        self.row.sort_by_key(|&(next, _)| next);
        narrow("states", self.row[self.row.len() - 1].0)?;
        narrow("state-action pairs", self.action.len())?;
        self.action.push(narrow("actions", action)?);
        self.next.extend(self.row.iter().map(|&(next, _)| next as u32));
        self.probability.extend(self.row.iter().map(|&(_, probability)| probability));
        self.first_outcome.push(self.next.len());
        Ok(())
    }

    /// Moves on to the next state.
    pub fn end_state(&mut self) {
        self.first_pair.push(self.action.len() as u32);
    }

    /// The draft of the states that have been ended.
    pub fn finish(self) -> Result<Draft> {
        let Self { first_pair, action, first_outcome, next, probability, .. } = self;
        Ok(Draft { actions: ActionSets::new(first_pair, action)?, first_outcome, next, probability })
    }
}
