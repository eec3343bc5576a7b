//! The best reward per step within an end component.
//!
//! The bounds come from a function h, which is found by solving discounted problems: with a leak ε, their values
//! leave a residual within ε · span(h) of a constant. Periodic policies, and policies with several closed classes,
//! need no special care there.

use mdp_core::engine::Bellman;
use mdp_core::engine::graph::{EndComponents, NONE};
use mdp_core::{Error, Result, Tolerance};

use crate::anchor;
use crate::certificate::GainBounds;
use crate::component::Goal;
use crate::reduction::{Loops, Place, Reduction};
use crate::search::{Aim, FEW_STATES, Search, Unit};
use crate::total::{self, Endless};

pub(crate) struct Gain {
    /// What `choice` earns at least.
    pub(crate) low: f64,
    /// What no policy exceeds.
    pub(crate) high: f64,
    /// A pair for each member.
    pub(crate) choice: Vec<u32>,
}

/// Cuts end components out of an operator, one at a time.
pub(crate) struct Cutter<'b> {
    bellman: &'b Bellman<'b>,
    ends: &'b EndComponents,
    place: Vec<u32>,
}

impl<'b> Cutter<'b> {
    pub(crate) fn new(bellman: &'b Bellman, ends: &'b EndComponents) -> Self {
        Self { bellman, ends, place: vec![NONE; bellman.state_count()] }
    }

    pub(crate) fn cut(&mut self, members: &[u32]) -> Reduction {
        members.iter().enumerate().for_each(|(inner, &state)| self.place[state as usize] = inner as u32);
        Reduction::of_states(
            self.bellman,
            members,
            Loops::Keep,
            |state| Place::Inside(self.place[state]),
            |pair| self.ends.inside[pair],
        )
    }

    /// Narrows the bounds on a component's best gain until they are `ideal`, or stop narrowing. If they are not even
    /// `enough` then, a dearer method is tried.
    pub(crate) fn gain(
        &mut self,
        members: &[u32],
        ideal: impl Fn(f64, f64) -> bool,
        enough: impl Fn(f64, f64) -> bool,
        goal: Goal,
    ) -> Result<Gain> {
        let part = self.cut(members);
        let bounds = narrow(&part.bellman, &ideal, goal)?;
        let (mut low, mut high) = (bounds.low(), bounds.high());
        let suffice = if members.len() <= FEW_STATES { ideal(low, high) } else { enough(low, high) };
        if !suffice
            && part.bellman.is_chain()
            && let Some(cycle) = by_cycles(&part.bellman, goal)?
        {
            (low, high) = (low.max(cycle.0), high.min(cycle.1));
        }
        Ok(Gain {
            low,
            high,
            choice: bounds.choice().iter().map(|&pair| part.origin[pair as usize]).collect(),
        })
    }
}

fn narrow<'a>(bellman: &'a Bellman, enough: impl Fn(f64, f64) -> bool, goal: Goal) -> Result<GainBounds<'a>> {
    let (mut bounds, mut search) =
        (GainBounds::new(bellman.view()), Search::new(Goal { method: crate::Method::Automatic, ..goal }));
    let mut leak = 1e-5;
    while !enough(bounds.low(), bounds.high()) && leak > 1e-16 && !bounds.are_at_their_floor() {
        let (width, middle) = (bounds.high() - bounds.low(), bounds.low().midpoint(bounds.high()));
        let centred = bounds.shaped().rewards().iter().map(|reward| reward - middle).collect();
        let discounted = bounds.shaped().view().with_rewards(centred, Vec::new()).scaled(1.0 - leak);
        let found = match search.run(
            &discounted,
            None,
            Aim { absolute: width * 1e-5, of_largest: 0.0, unit: Unit::One },
        ) {
            Err(Error::Overflow) => None,
            other => other?.and_then(|found| bounds.shifted(found.values())),
        };
        let narrowed = found.as_ref().map_or(1.0, |found| (found.high() - found.low()) / width);
        if let Some(found) = found.filter(|_| narrowed < 1.0) {
            bounds = found;
        }
        if narrowed > 0.02 || narrowed.is_nan() {
            leak /= 100.0;
        }
    }
    Ok(bounds)
}

/// The gain of an irreducible chain as the reward per cycle over the time per cycle, which stays accurate where
/// the chain is nearly decomposable.
fn by_cycles(chain: &Bellman, goal: Goal) -> Result<Option<(f64, f64)>> {
    let states: Vec<u32> = (0..chain.state_count() as u32).collect();
    let anchor = anchor::find(chain, goal.watch)?;
    let cut = |state| if state == anchor { Place::Outside(0.0) } else { Place::Inside(state as u32) };
    let cycle = Reduction::of_states(chain, &states, Loops::Keep, cut, |_| true).bellman;
    let goal = Goal::new(Tolerance::OfEach(1e-11), 0.0, goal.method, goal.watch);
    let per_cycle = |reward: &dyn Fn(usize) -> f64| {
        let problem = cycle.view().with_rewards((0..states.len()).map(reward).collect(), Vec::new());
        let found = total::solve(&problem, Endless::Earns, goal)?;
        let (value, error) = (found.values()[anchor], found.error(anchor));
        Ok(((value - error).max(0.0), value + error))
    };
    let rewards = chain.rewards();
    let parts: Result<_> = (|| {
        Ok([
            per_cycle(&|s| rewards[s].max(0.0))?,
            per_cycle(&|s| (-rewards[s]).max(0.0))?,
            per_cycle(&|_| 1.0)?,
        ])
    })();
    let [gains, losses, time] = match parts {
        Err(Error::NotCertified { .. } | Error::Overflow) => return Ok(None),
        other => other?,
    };
    let doubt = mdp_core::engine::sum::largest(chain.reward_errors())
        + 4.0 * f64::EPSILON * (gains.1 + losses.1) / time.0;
    Ok((time.0 > 0.0).then(|| {
        (gains.0 / time.1 - losses.1 / time.0 - doubt, gains.1 / time.0 - losses.0 / time.1 + doubt)
    }))
}
