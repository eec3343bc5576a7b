//! Where actions lead.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};
use sprs::{CsMatI, CsMatViewI};

use crate::engine::{parallel, sum};
use crate::{ActionSets, Draft, Error, Result};

/// One way that an action can turn out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Transition {
    /// s, where it starts.
    pub state: usize,
    /// a, the action taken.
    pub action: usize,
    /// s′, where it ends.
    pub next: usize,
    /// Pr(s, a, s′), or this outcome's share of it where a pair repeats a next state.
    pub probability: f64,
    /// The index of (s, a) among all pairs.
    pub pair: usize,
    /// The index of this outcome among all outcomes.
    pub outcome: usize,
}

/// The transition probabilities of a finite decision process, with no rewards and no discount.
///
/// Each available state-action pair has a list of *outcomes* whose probabilities sum to 1. A pair may repeat a
/// next state, so that a task can give each outcome its own reward and discount. Clones share their memory, and
/// so does every [`Task`](crate::Task) laid over them.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Draft")]
pub struct Dynamics(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    actions: ActionSets,
    /// Pairs × states, with rows that sum to 1.
    matrix: CsMatI<f64, u32, usize>,
    /// The outcomes as given, kept only where merging or rescaling made the matrix differ from them.
    given: Option<Draft>,
    survey: Survey,
    has_terminal_states: bool,
}

/// The outcomes as parallel arrays, with their probabilities as given.
#[derive(Clone, Copy, Debug)]
pub struct Outcomes<'a> {
    /// Pair `p` has the outcomes `first[p]..first[p + 1]`.
    pub first: &'a [usize],
    /// Each outcome's next state.
    pub next: &'a [u32],
    /// Each outcome's probability, before division by [`mass`](Self::mass).
    pub probability: &'a [f64],
    pub(crate) rescaled: bool,
}

impl Outcomes<'_> {
    /// The outcomes of a pair.
    #[inline]
    pub fn of(&self, pair: usize) -> Range<usize> {
        self.first[pair]..self.first[pair + 1]
    }

    /// What a pair's probabilities are divided by.
    #[inline]
    pub fn mass(&self, pair: usize) -> f64 {
        if self.rescaled { sum::of(&self.probability[self.of(pair)]) } else { 1.0 }
    }
}

#[derive(Clone, Copy, Debug, Default)]
struct Survey {
    /// The furthest that a pair's sum is from 1.
    deviation: f64,
    longest: usize,
    unordered: bool,
}

impl Survey {
    fn and(self, other: Self) -> Self {
        Self {
            deviation: self.deviation.max(other.deviation),
            longest: self.longest.max(other.longest),
            unordered: self.unordered | other.unordered,
        }
    }
}

impl Dynamics {
    pub(crate) fn checked(draft: Draft, tolerance: f64) -> Result<Self> {
        draft.check_shape()?;
        let actions = draft.actions.clone();
        let survey_pair = |pair: usize| -> Result<Survey> {
            let mass = draft
                .mass(pair, tolerance)
                .map_err(|f| f.at_pair(actions.state(pair), actions.action(pair)))?;
            let next = &draft.next[draft.outcomes(pair)];
            let unordered = !next.is_sorted_by(|a, b| a < b);
            Ok(Survey { deviation: (mass - 1.0).abs(), longest: next.len(), unordered })
        };
        let survey = parallel::reduce(
            0..actions.pair_count(),
            |pair| draft.first_outcome[pair],
            (),
            |mut pairs, ()| pairs.try_fold(Survey::default(), |all, pair| Ok(all.and(survey_pair(pair)?))),
            |a: Result<Survey>, b| Ok(a?.and(b?)),
        )?;
        let ((first, next, probability), given) = if survey.unordered || survey.deviation > sum::NEARLY_ONE {
            (draft.merged(), Some(draft))
        } else {
            ((draft.first_outcome, draft.next, draft.probability), None)
        };
        let matrix = CsMatI::new((actions.pair_count(), actions.state_count()), first, next, probability);
        let has_terminal_states = actions.terminal_states().next().is_some();
        Ok(Self(Arc::new(Shared { actions, matrix, given, survey, has_terminal_states })))
    }

    /// The actions of each state.
    #[inline]
    pub fn actions(&self) -> &ActionSets {
        &self.0.actions
    }

    /// The number of states.
    #[inline]
    pub fn state_count(&self) -> usize {
        self.actions().state_count()
    }

    /// The number of available state-action pairs.
    #[inline]
    pub fn pair_count(&self) -> usize {
        self.actions().pair_count()
    }

    /// The number of outcomes of all pairs.
    pub fn outcome_count(&self) -> usize {
        self.outcomes().next.len()
    }

    /// Pr(s, a, s′) with one row per pair and one column per state.
    pub fn matrix(&self) -> CsMatViewI<'_, f64, u32, usize> {
        self.0.matrix.view()
    }

    /// The outcomes as arrays.
    #[inline]
    pub fn outcomes(&self) -> Outcomes<'_> {
        match &self.0.given {
            Some(Draft { first_outcome, next, probability, .. }) => Outcomes {
                first: first_outcome,
                next,
                probability,
                rescaled: self.0.survey.deviation > sum::NEARLY_ONE,
            },
            None => self.merged(),
        }
    }

    /// The outcomes of one of a state's pairs, those of probability 0 included.
    #[inline]
    pub fn transitions_of(
        &self,
        state: usize,
        pair: usize,
    ) -> impl ExactSizeIterator<Item = Transition> + Clone {
        let outcomes = self.outcomes();
        let (action, mass) = (self.actions().action(pair), outcomes.mass(pair));
        outcomes.of(pair).map(move |outcome| {
            let (next, probability) = (outcomes.next[outcome] as usize, outcomes.probability[outcome] / mass);
            Transition { state, action, next, probability, pair, outcome }
        })
    }

    /// Every outcome, in order.
    pub fn transitions(&self) -> impl Iterator<Item = Transition> + Clone {
        (0..self.state_count()).flat_map(move |state| {
            self.actions().pairs(state).flat_map(move |pair| self.transitions_of(state, pair))
        })
    }

    /// Whether some state has no actions.
    #[inline]
    pub fn has_terminal_states(&self) -> bool {
        self.0.has_terminal_states
    }

    /// Whether two values are clones of one another.
    pub fn is_shared_with(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The matrix's rows as outcomes.
    #[inline]
    pub(crate) fn merged(&self) -> Outcomes<'_> {
        let (first, next, probability) = self.matrix().into_raw_storage();
        Outcomes { first, next, probability, rescaled: false }
    }

    pub(crate) fn longest_row(&self) -> usize {
        self.0.survey.longest
    }

    /// The relative error of a stored probability against the given one divided by its pair's exact sum.
    pub(crate) fn slack(&self) -> f64 {
        let sums = if self.0.given.is_some() { 2.0 } else { 1.0 };
        self.0.survey.deviation.min(sum::NEARLY_ONE) + sums * sum::error(self.longest_row())
    }
}

impl TryFrom<Draft> for Dynamics {
    type Error = Error;

    fn try_from(draft: Draft) -> Result<Self> {
        draft.build()
    }
}

impl Serialize for Dynamics {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Draft<'a> {
            actions: &'a ActionSets,
            first_outcome: &'a [usize],
            next: &'a [u32],
            probability: &'a [f64],
        }
        let outcomes = self.outcomes();
        // Weights that were normalised are stored as probabilities, which is all that reading accepts.
        let normalized: Option<Vec<f64>> = (self.0.survey.deviation > crate::MASS_TOLERANCE)
            .then(|| self.transitions().map(|t| t.probability).collect());
        let probability = normalized.as_deref().unwrap_or(outcomes.probability);
        Draft { actions: self.actions(), first_outcome: outcomes.first, next: outcomes.next, probability }
            .serialize(serializer)
    }
}

impl PartialEq for Dynamics {
    fn eq(&self, other: &Self) -> bool {
        self.is_shared_with(other)
            || (self.actions() == other.actions() && self.transitions().eq(other.transitions()))
    }
}
