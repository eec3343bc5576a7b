//! Many predictions at once, in shared passes over one copy of the dynamics (Sutton and others, 2011).
//!
//! Up to [`WIDTH`] tasks form a batch and take one vector lane each. A task that the batch cannot certify quickly,
//! such as one with infinite values, is solved alone.

mod batch;
mod sweeps;

use mdp_core::engine::{Bellman, WIDTH};
use mdp_core::{Error, Policy, Result, Sense, Task, Tolerance, Values};
use rayon::prelude::*;

use self::batch::{Arrivals, Classes};
pub(crate) use self::batch::{Batch, at};
use crate::{Method, Objective, Solver};

impl Solver<'_> {
    /// Evaluates each task under its policy. Tasks over the same dynamics share their passes.
    pub fn evaluate_all(&self, questions: &[(Task, Policy)]) -> Result<Vec<Values>> {
        let mut all = Vec::with_capacity(questions.len());
        self.evaluate_each(
            questions.len(),
            |index| Ok(questions[index].clone()),
            |_, values| values.map(|values| all.push(values)),
        )?;
        Ok(all)
    }

    /// Like [`evaluate_all`](Self::evaluate_all) for more tasks than fit in memory: `question` makes each one when
    /// its turn comes, perhaps twice, and `answer` takes the results in order.
    pub fn evaluate_each<E: Send>(
        &self,
        count: usize,
        question: impl Fn(usize) -> Result<(Task, Policy), E> + Sync,
        mut answer: impl FnMut(usize, Result<Values>) -> Result<(), E>,
    ) -> Result<(), E> {
        if count == 0 {
            return Ok(());
        }
        // The first task's dynamics and policy are the ones whose chain is worth sharing.
        let (first, usual) = question(0)?;
        let plain = Task::new(first.dynamics()).build().expect("the default task is valid");
        drop(first);
        let outcomes = Bellman::of_outcomes(plain.dynamics());
        let moves = Bellman::of(&plain);
        let chain = (count > 1 && usual.check_fits(plain.dynamics()).is_ok()).then(|| moves.under(&usual));
        let starts: Vec<usize> = (0..count).step_by(WIDTH).collect();
        for starts in starts.chunks(rayon::current_num_threads()) {
            let solve = |&start: &usize| {
                let indices = start..count.min(start + WIDTH);
                let (mut arrivals, mut classes) = (Arrivals::default(), Classes::default());
                for index in indices.clone().filter(|_| chain.is_some() && self.shares_passes()) {
                    let (task, policy) = question(index)?;
                    let fits = task.dynamics().is_shared_with(plain.dynamics())
                        && task.largest_gamma() <= 1.0
                        && policy.check_fits(task.dynamics()).is_ok();
                    if fits && !(policy.is_shared_with(&usual) && arrivals.try_add(index, &task, &policy)) {
                        classes.add(index, &task, &policy);
                    }
                }
                let mut found: Vec<Option<Result<Values>>> = indices.clone().map(|_| None).collect();
                for batch in [
                    chain.as_ref().and_then(|chain| arrivals.into_batch(chain)),
                    classes.into_batch(&outcomes),
                ]
                .into_iter()
                .flatten()
                {
                    match self.solve_batch(&batch) {
                        Ok(solved) => solved
                            .into_iter()
                            .for_each(|(index, values)| found[index - start] = Some(Ok(values))),
                        Err(error) => found[0] = Some(Err(error)),
                    }
                }
                let alone = |index| {
                    question(index)
                        .map(|(task, policy)| self.evaluate(&task, &policy).map(|found| found.into_values()))
                };
                indices
                    .zip(found)
                    .map(|(index, found)| found.map_or_else(|| alone(index), Ok))
                    .collect::<Result<Vec<_>, E>>()
            };
            for (&start, results) in starts.iter().zip(starts.par_iter().map(solve).collect::<Vec<_>>()) {
                for (index, values) in (start..).zip(results?) {
                    answer(index, self.watch.count("tasks", index, count).and(values))?;
                }
            }
        }
        Ok(())
    }

    fn shares_passes(&self) -> bool {
        self.objective == Objective::Total
            && self.method == Method::Automatic
            && !matches!(self.tolerance, Some(Tolerance::OfEach(_)))
    }

    /// The tasks of a batch that could be certified, each with its index.
    fn solve_batch(&self, batch: &Batch) -> Result<Vec<(usize, Values)>, Error> {
        let tolerance = self.tolerance.unwrap_or(Tolerance::VALUES).checked()?;
        let solved = sweeps::solve(batch, tolerance.times(0.99), self.watch)?.into_iter().zip(&batch.members);
        let accepted = solved.filter_map(|(found, member)| {
            Some((member.index, found?.into_values(Sense::Maximize, tolerance, member.largest_reward).ok()?))
        });
        Ok(accepted.collect())
    }
}
