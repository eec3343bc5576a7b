//! The spread of the return: its variance, and its whole distribution.

use mdp_core::engine::{parallel, sum};
use mdp_core::{Distribution, Error, Policy, Result, Schedule, Task, Transition};

use crate::Horizon;

/// The most atoms, over all states, that are held at one stage.
const MAX_ATOMS: f64 = 1e8;
/// The additions that the default resolution aims to stay within, and the most that an exact answer may take.
const BUDGET: f64 = 4e9;
const EXACT_BUDGET: f64 = 2e11;

/// The distribution of the return, on evenly spaced values.
#[derive(Clone, Debug, PartialEq)]
pub struct ReturnDistribution {
    atoms: Vec<(f64, f64)>,
    error_bound: f64,
}

impl ReturnDistribution {
    /// Each possible return with its positive probability, in ascending order.
    pub fn atoms(&self) -> &[(f64, f64)] {
        &self.atoms
    }

    /// No episode's return was moved further than this by rounding it, so no quantile or CVaR is further off.
    pub fn error_bound(&self) -> f64 {
        self.error_bound
    }

    /// The least return that is not exceeded with at least the probability `level`.
    pub fn quantile(&self, level: f64) -> f64 {
        let mut below = sum::Compensated::default();
        let reaches = |&&(_, probability): &&(f64, f64)| {
            below.add(probability);
            below.get() >= level * (1.0 - 1e-12)
        };
        self.atoms.iter().find(reaches).unwrap_or(&self.atoms[self.atoms.len() - 1]).0
    }

    /// The conditional value at risk: the mean of the lowest returns that make up the probability `level`.
    pub fn cvar(&self, level: f64) -> f64 {
        let quantile = self.quantile(level);
        let shortfall: f64 =
            self.atoms.iter().map(|&(value, probability)| probability * (quantile - value).max(0.0)).sum();
        if shortfall == 0.0 { quantile } else { quantile - shortfall / level }
    }
}

/// The probabilities of the returns (`first` + i) · step.
#[derive(Clone, Default)]
struct Histogram {
    first: i64,
    mass: Vec<f64>,
}

impl Histogram {
    /// The mixture of `weight` × (`shift` + `gamma` × a histogram), each rounded to the nearest step.
    fn mixture<'h>(parts: impl Iterator<Item = (f64, f64, f64, &'h Self)> + Clone) -> Self {
        let moved = |shift: f64, gamma: f64, index: i64| {
            if gamma == 1.0 {
                shift.round() as i64 + index
            } else {
                (shift + gamma * index as f64).round() as i64
            }
        };
        let ends = parts.clone().map(|(_, shift, gamma, part)| {
            (moved(shift, gamma, part.first), moved(shift, gamma, part.first + part.mass.len() as i64 - 1))
        });
        let Some((first, last)) = ends.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else {
            return Self { first: 0, mass: vec![1.0] };
        };
        let mut mass = vec![0.0; (last - first + 1) as usize];
        for (weight, shift, gamma, part) in parts {
            let out = &mut mass[(moved(shift, gamma, part.first) - first) as usize..];
            match gamma {
                0.0 => out[0] += weight,
                1.0 => out.iter_mut().zip(&part.mass).for_each(|(out, mass)| *out += weight * mass),
                _ => (part.first..).zip(&part.mass).for_each(|(index, own)| {
                    mass[(moved(shift, gamma, index) - first) as usize] += weight * own
                }),
            }
        }
        Self { first, mass }
    }
}

/// A state's outcomes under a policy, each with its probability, reward and γ.
fn outcomes<'a>(
    task: &'a Task,
    policy: &'a Policy,
    state: usize,
) -> impl Iterator<Item = (f64, f64, f64, usize)> + Clone {
    let of_pair = move |(pair, share): (usize, f64)| {
        task.dynamics()
            .transitions_of(state, pair)
            .map(move |t: Transition| (share * t.probability, task.reward().at(t), task.gamma(t), t.next))
    };
    policy.choices(state).flat_map(of_pair).filter(|outcome| outcome.0 > 0.0)
}

/// The greatest step that all the rewards so far are multiples of, to within rounding.
fn common_step(step: f64, reward: f64) -> f64 {
    let (mut a, mut b, negligible) =
        (step.max(reward.abs()), step.min(reward.abs()), 1e-9 * step.max(reward.abs()));
    while b > negligible {
        (a, b) = (b, (a - (a / b).round() * b).abs());
    }
    // Euclid's remainders lose digits, which dividing the reward by its multiple puts back.
    if a == step || reward == 0.0 { a } else { reward.abs() / (reward.abs() / a).round().max(1.0) }
}

impl Horizon<'_> {
    /// Carries one result per state back from time H to 0.
    fn fold_back<T: Clone + Default + Send + Sync>(
        &self,
        schedule: &Schedule,
        last: impl Fn(f64) -> T,
        earlier: impl Fn(&Task, &Policy, usize, &[T]) -> T + Sync,
    ) -> Result<Vec<T>> {
        self.checked_tolerance()?;
        schedule.check_covers(self.steps)?;
        let mut later: Vec<T> = self.last_values()?.into_iter().map(last).collect();
        for run in self.runs(Some(schedule)).into_iter().rev() {
            let (task, policy) = (self.task_of(&run)?, run.policy.expect("the schedule covers every stage"));
            let work = 16 * task.dynamics().outcome_count().div_ceil(later.len());
            for stage in run.stages.rev() {
                self.watch.count("stages", self.steps - stage, self.steps)?;
                let mut results = vec![T::default(); later.len()];
                parallel::for_each(
                    0..later.len(),
                    |state| state * work,
                    &mut results[..],
                    |states, results| {
                        states
                            .zip(results)
                            .for_each(|(state, result)| *result = earlier(&task, policy, state, &later));
                    },
                );
                later = results;
            }
        }
        Ok(later)
    }

    /// The variance of the return from a start distribution. It is a sum of squares, so nothing cancels in it.
    pub fn variance(&self, policy: impl Into<Schedule>, start: &Distribution) -> Result<f64> {
        fn moments(parts: impl Iterator<Item = (f64, f64, f64)> + Clone) -> (f64, f64) {
            let mean: f64 = parts.clone().map(|(weight, mean, _)| weight * mean).sum();
            (mean, parts.map(|(weight, own, variance)| weight * ((own - mean).powi(2) + variance)).sum())
        }
        let states = self.fold_back(
            &policy.into(),
            |value| (value, 0.0),
            |task, policy, state, later| {
                moments(outcomes(task, policy, state).map(|(weight, reward, gamma, next)| {
                    (weight, reward + gamma * later[next].0, gamma * gamma * later[next].1)
                }))
            },
        )?;
        Error::unless_length("the start distribution", start.probabilities().len(), states.len())?;
        Some(
            moments(start.support().map(|(state, weight)| (weight, states[state].0, states[state].1))).1
                + 0.0,
        )
        .filter(|variance| variance.is_finite())
        .ok_or(Error::Overflow)
    }

    /// The distribution of the return from a start distribution.
    ///
    /// It is exact where nothing is discounted and the rewards are multiples of a common step. Otherwise returns are
    /// rounded to multiples of `resolution`, or of a step that keeps the work to some seconds.
    pub fn distribution(
        &self,
        policy: impl Into<Schedule>,
        start: &Distribution,
        resolution: Option<f64>,
    ) -> Result<ReturnDistribution> {
        let (schedule, dynamics) = (policy.into(), self.task.dynamics());
        Error::unless_length("the start distribution", start.probabilities().len(), dynamics.state_count())?;
        // Each state's least and greatest return, and the widest such range and largest return at any later stage.
        let ranges = self.fold_back(
            &schedule,
            |value| [value, value, 0.0, value.abs()],
            |task, policy, state, later| {
                let own = outcomes(task, policy, state).map(|(_, reward, gamma, next)| {
                    (reward + gamma * later[next][0], reward + gamma * later[next][1])
                });
                let (low, high) = own.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
                [low, high, later[state][2].max(high - low), later[state][3].max(high).max(-low)]
            },
        )?;
        let extreme = |index: usize| ranges.iter().map(|range| range[index]).fold(f64::MIN, f64::max);
        let (width, largest) = (
            extreme(2)
                .max(start.support().map(|(state, _)| extreme(1) - ranges[state][0]).fold(0.0, f64::max)),
            extreme(3),
        );
        if !width.is_finite() {
            return Err(Error::Overflow);
        }
        let (work, room) =
            (self.steps as f64 * dynamics.outcome_count() as f64, MAX_ATOMS / dynamics.state_count() as f64);
        let lattice = self.lattice(&schedule)?.filter(|step| {
            width / step <= room.min(1e6).min(EXACT_BUDGET / work).max(1.0) && largest / step < 1e12
        });
        let step = resolution.or(lattice).unwrap_or(
            (width / (BUDGET / work).clamp(100.0, 100_000.0).min(room))
                .max(largest * 1e-12)
                .max(f64::MIN_POSITIVE),
        );
        if !(step.is_finite() && step > 0.0 && width / step <= room.max(1.0) * 1.01 && largest / step < 1e15)
        {
            return Err(Error::Parameter {
                name: "the resolution",
                value: step,
                range: "positive, and coarse enough for 1e8 atoms over all states",
            });
        }

        let off = |reward: f64| (reward - (reward / step).round() * step).abs();
        let last =
            |value: f64| (Histogram { first: (value / step).round() as i64, mass: vec![1.0] }, off(value));
        let states = self.fold_back(&schedule, last, |task, policy, state, later| {
            let own = outcomes(task, policy, state);
            let error = |(_, reward, gamma, next): (f64, f64, f64, usize)| {
                gamma * later[next].1
                    + if gamma.fract() == 0.0 && gamma <= 1.0 { off(reward) } else { step / 2.0 }
            };
            (
                Histogram::mixture(
                    own.clone()
                        .map(|(weight, reward, gamma, next)| (weight, reward / step, gamma, &later[next].0)),
                ),
                own.map(error).fold(0.0, f64::max),
            )
        })?;
        let Histogram { first, mass } =
            Histogram::mixture(start.support().map(|(state, weight)| (weight, 0.0, 1.0, &states[state].0)));
        let atoms = (first..)
            .zip(mass)
            .filter(|&(_, mass)| mass > 0.0)
            .map(|(index, mass)| (index as f64 * step, mass))
            .collect();
        let error_bound = start.support().map(|(state, _)| states[state].1).fold(0.0, f64::max)
            + (self.steps + 2) as f64 * f64::EPSILON * largest;
        Ok(ReturnDistribution { atoms, error_bound })
    }

    /// The common step of all rewards and final values, if nothing is discounted.
    fn lattice(&self, schedule: &Schedule) -> Result<Option<f64>> {
        let (mut step, mut seen_usual) = (self.last_values()?.into_iter().fold(0.0, common_step), false);
        for run in self
            .runs(Some(schedule))
            .iter()
            .filter(|run| run.changed || !std::mem::replace(&mut seen_usual, true))
        {
            let task = self.task_of(run)?;
            if task.check_undiscounted().is_err() {
                return Ok(None);
            }
            step = task.reward().values().iter().copied().fold(step, common_step);
        }
        Ok(Some(if step == 0.0 { 1.0 } else { step }))
    }
}
