//! Options: ways of acting that last several steps (Sutton, Precup and Singh, 1999).

use mdp_core::engine::graph::NONE;
use mdp_core::{
    Discount, DraftWriter, Error, Fault, Policy, Result, Signal, Task, Tolerance, Transition, Values,
};

use crate::Solver;

/// The most entries, initiation states × stopping states, of an option's transition model.
const MAX_ENTRIES: usize = 200_000_000;

/// An option: a policy, a probability β(s′) of stopping on entering each state, and the states where it may start.
///
/// Over a base task it is itself a task, with the discount γ · (1 − β(s′)) and interest 1 on the initiation set.
#[derive(Clone, Debug)]
pub struct MarkovOption {
    policy: Policy,
    beta: Vec<f64>,
    initiation: Vec<usize>,
}

/// What an option does from one state of its initiation set, if it lasts k steps.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OptionOutcome {
    /// Where it starts.
    pub state: usize,
    /// The expected discounted reward of those steps.
    pub reward: f64,
    /// The expected k, which is infinite if the option may never stop. Meeting γ = 0 ends it too.
    pub duration: f64,
    /// For each state where it may stop, the expected product of the k discounts, counted if it stops there.
    pub next: Vec<(usize, f64)>,
    /// The weight that discounting takes on the way, which is 0 only if every γ met is 1.
    lost: f64,
}

/// An option's reward model, discounted transition model and expected duration.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OptionModel {
    /// One for each state of the initiation set, in order.
    pub outcomes: Vec<OptionOutcome>,
    /// No finite number here is further than this from the exact one.
    pub error_bound: f64,
}

impl MarkovOption {
    /// Takes β for every state, and the initiation set.
    pub fn new(policy: Policy, beta: Vec<f64>, mut initiation: Vec<usize>) -> Result<Self> {
        Error::unless_length("the termination probabilities", beta.len(), policy.actions().state_count())?;
        beta.iter().try_for_each(|&beta| Error::unless_fraction("a termination probability", beta))?;
        initiation.iter().try_for_each(|&state| Error::unless_state(state, beta.len()))?;
        initiation.retain(|&state| !policy.actions().is_terminal(state));
        initiation.sort_unstable();
        initiation.dedup();
        if initiation.is_empty() {
            return Err(Error::Malformed("an option needs a state to start in that is not terminal"));
        }
        Ok(Self { policy, beta, initiation })
    }

    /// Reads an option off a task whose discount is the base's times 1 − β(s′), and whose interest is positive on
    /// the initiation set.
    pub fn from_task(base: &Task, task: &Task, policy: Policy) -> Result<Self> {
        policy.check_fits(base.dynamics())?;
        if base.dynamics() != task.dynamics() {
            return Err(Error::Malformed("an option's task and its base must have the same dynamics"));
        }
        let mut beta = vec![f64::NAN; base.dynamics().state_count()];
        for t in base.dynamics().transitions().filter(|&t| t.probability > 0.0 && base.gamma(t) > 0.0) {
            let stopping = 1.0 - task.gamma(t) / base.gamma(t);
            if stopping < 0.0 || (stopping - beta[t.next]).abs() > 1e-12 {
                return Err(Fault::NotAnOption(task.gamma(t)).at_pair(t.state, t.action));
            }
            beta[t.next] = stopping;
        }
        beta.iter_mut().filter(|beta| beta.is_nan()).for_each(|beta| *beta = 1.0);
        let initiation = (0..beta.len()).filter(|&state| task.interest(state) > 0.0).collect();
        Self::new(policy, beta, initiation)
    }

    /// The policy that it follows.
    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// β(s′) for every state.
    pub fn beta(&self) -> &[f64] {
        &self.beta
    }

    /// The states where it may start.
    pub fn initiation(&self) -> &[usize] {
        &self.initiation
    }

    /// The option as a task with the base's rewards.
    pub fn task(&self, base: &Task) -> Result<Task> {
        self.policy.check_fits(base.dynamics())?;
        let starts = |state| f64::from(self.initiation.binary_search(&state).is_ok());
        base.edit().discount(|t| base.gamma(t) * (1.0 - self.beta[t.next])).interest(starts).build()
    }
}

/// The part of a model that an option can visit, numbered afresh, with its initiation set first.
struct Territory {
    /// The model's state for each one here.
    states: Vec<usize>,
    /// The model's transition for each outcome here.
    transitions: Vec<Transition>,
    task: Task,
    policy: Policy,
}

impl Territory {
    fn of(option: &MarkovOption, base: &Task) -> Result<Self> {
        let (dynamics, mut states) = (base.dynamics(), option.initiation.clone());
        let mut place = vec![NONE; dynamics.state_count()];
        states.iter().enumerate().for_each(|(inner, &state)| place[state] = inner as u32);
        let (mut writer, mut transitions, mut shares, mut done) =
            (DraftWriter::default(), Vec::new(), Vec::new(), 0);
        let going_on = |t: Transition| base.gamma(t) * (1.0 - option.beta[t.next]);
        while let Some(&state) = states.get(done) {
            for (pair, share) in option.policy.choices(state) {
                // An outcome that stops leads nowhere, so any state will do for it.
                let locate = |t: Transition| {
                    if going_on(t) > 0.0 && place[t.next] == NONE {
                        place[t.next] = states.len() as u32;
                        states.push(t.next);
                    }
                    (if going_on(t) > 0.0 { place[t.next] as usize } else { done }, t)
                };
                let mut row: Vec<(usize, Transition)> = dynamics
                    .transitions_of(state, pair)
                    .filter(|t| t.probability > 0.0)
                    .map(locate)
                    .collect();
                row.sort_by_key(|&(next, _)| next);
                writer.pair(
                    dynamics.actions().action(pair),
                    row.iter().map(|(next, t)| (*next, t.probability)),
                )?;
                transitions.extend(row.into_iter().map(|(_, t)| t));
                shares.push(share);
            }
            writer.end_state();
            done += 1;
        }
        let inner = writer.finish()?.build()?;
        let task = Task::new(&inner).discount(|t| going_on(transitions[t.outcome])).build()?;
        Ok(Self { policy: Policy::from_probabilities(inner.actions(), shares)?, states, transitions, task })
    }

    fn earning(&self, reward: impl Fn(Transition) -> f64) -> Result<Task> {
        self.task.edit().reward(|t| reward(self.transitions[t.outcome])).build()
    }
}

impl Solver<'_> {
    /// The option that pursues a subgoal: the optimal policy of `subgoal`, stopping and starting as
    /// [`MarkovOption::from_task`] says.
    pub fn subgoal_option(&self, base: &Task, subgoal: &Task) -> Result<MarkovOption> {
        MarkovOption::from_task(base, subgoal, self.solve(subgoal)?.policy().clone())
    }

    /// An option's exact model under a base task. Only the states that the option can visit cost any time.
    pub fn option_model(&self, base: &Task, option: &MarkovOption) -> Result<OptionModel> {
        option.policy.check_fits(base.dynamics())?;
        if base.largest_gamma() > 1.0 {
            return Err(Error::Malformed("options take no factors above 1"));
        }
        let territory = Territory::of(option, base)?;
        let solver = Solver {
            tolerance: self.tolerance.or(Some(Tolerance::OfLargest(1e-10))),
            watch: self.watch,
            ..Solver::new()
        };
        let evaluate = |task: Task| {
            solver
                .evaluate(&task, &territory.policy)
                .map_err(|error| crate::settled::renumbered(error, |state| territory.states[state]))
        };
        let reward = evaluate(territory.earning(|t| base.reward().at(t))?)?;
        let lost = evaluate(territory.earning(|t| 1.0 - base.gamma(t))?)?;
        let lasting = |t: Transition| {
            f64::from(base.gamma(territory.transitions[t.outcome]) > 0.0)
                * (1.0 - option.beta[territory.transitions[t.outcome].next])
        };
        let duration = evaluate(territory.earning(|_| 1.0)?.edit().discount(lasting).build()?)?;

        let stopping = |t: Transition| base.gamma(t) * option.beta[t.next];
        let mut stops: Vec<usize> =
            territory.transitions.iter().filter(|&&t| stopping(t) > 0.0).map(|t| t.next).collect();
        stops.sort_unstable();
        stops.dedup();
        Error::unless_within(
            "entries in an option's transition model",
            stops.len().saturating_mul(option.initiation.len()),
            MAX_ENTRIES,
        )?;
        let outcome = |(inner, &state): (usize, &usize)| {
            let lost = if lost.value(inner) > lost.error(inner) { lost.value(inner).min(1.0) } else { 0.0 };
            OptionOutcome {
                state,
                reward: reward.value(inner),
                duration: duration.value(inner),
                next: Vec::new(),
                lost,
            }
        };
        let mut outcomes: Vec<OptionOutcome> = option.initiation.iter().enumerate().map(outcome).collect();
        let mut error_bound = reward.error_bound().max(duration.error_bound());
        let question = |stop: usize| {
            Ok((
                territory.earning(|t| if t.next == stops[stop] { stopping(t) } else { 0.0 })?,
                territory.policy.clone(),
            ))
        };
        solver.evaluate_each(stops.len(), question, |stop, weights: Result<Values>| {
            let weights = weights?;
            // A weight that cannot be told from 0 is left out, which may double its error.
            error_bound = error_bound.max(2.0 * weights.error_bound());
            let present = outcomes
                .iter_mut()
                .zip(weights.values())
                .filter(|(_, weight)| **weight > weights.error_bound());
            present.for_each(|(outcome, &weight)| outcome.next.push((stops[stop], weight)));
            Ok::<_, Error>(())
        })?;
        Ok(OptionModel { outcomes, error_bound })
    }
}

/// Whether a semi-Markov model keeps the primitive actions where an option can start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Primitives {
    /// Every state keeps its actions.
    Everywhere,
    /// Only states where no option can start keep them.
    WhereNoOption,
}

/// The semi-Markov model as an ordinary task, in which option `k` is the action `first_action + k`.
///
/// An option's outcomes all carry its reward and one discount, such that probability × discount is its discounted
/// transition model.
pub fn with_options(
    base: &Task,
    options: &[OptionModel],
    first_action: usize,
    primitives: Primitives,
) -> Result<Task> {
    let dynamics = base.dynamics();
    let mut available: Vec<Vec<(usize, &OptionOutcome)>> = vec![Vec::new(); dynamics.state_count()];
    for (action, outcome) in (first_action..)
        .zip(options)
        .flat_map(|(action, model)| model.outcomes.iter().map(move |outcome| (action, outcome)))
    {
        Error::unless_state(outcome.state, available.len())?;
        available[outcome.state].push((action, outcome));
    }
    let (mut writer, mut signals) = (DraftWriter::default(), Vec::new());
    for (state, options) in available.iter().enumerate() {
        for pair in dynamics
            .actions()
            .pairs(state)
            .filter(|_| options.is_empty() || primitives == Primitives::Everywhere)
        {
            let mut row: Vec<Transition> = dynamics.transitions_of(state, pair).collect();
            row.sort_by_key(|t| t.next);
            writer.pair(dynamics.actions().action(pair), row.iter().map(|t| (t.next, t.probability)))?;
            signals.extend(row.iter().map(|&t| (base.reward().at(t), base.gamma(t))));
        }
        for &(action, outcome) in options {
            let weight: f64 = outcome.next.iter().map(|&(_, weight)| weight).sum();
            if !outcome.reward.is_finite() || (weight + outcome.lost - 1.0).abs() > 1e-4 {
                return Err(Fault::NeverStops.at_pair(state, action));
            }
            let (next, gamma) = match &outcome.next[..] {
                [] => (vec![(state, 1.0)], 0.0),
                next => (
                    next.iter().map(|&(next, own)| (next, own / weight)).collect(),
                    if outcome.lost == 0.0 { 1.0 } else { weight.min(1.0_f64.next_down()) },
                ),
            };
            signals.extend(std::iter::repeat_n((outcome.reward, gamma), next.len()));
            writer.pair(action, next)?;
        }
        writer.end_state();
    }
    let (reward, gamma) = signals.into_iter().unzip();
    Task::new(&writer.finish()?.build()?)
        .with_reward(Signal::per_outcome(reward))
        .with_discount(Discount::new(Signal::per_outcome(gamma)))
        .build()
}
