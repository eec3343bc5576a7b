//! Repeated solves with I − W and its transpose, for a chain that is sure to leak.
//!
//! Sweeps are tried first, with the slowest mode taken out at each one: in single precision, and then in double where
//! the entries differ too much in size for that. Where they are slow the chain is factored.
//! Where that would be dear, BiCGSTAB is tried first.

use mdp_core::engine::{Bellman, Rows, Sliced, parallel, sum, vectorized};
use mdp_core::{Error, Result, Watch};

use crate::elimination::{Factors, Ordering};
use crate::search::krylov::Workspace;
use crate::search::sweeps::SlowMode;
use crate::search::{Correction, magnitudes};

/// Up to this many states, factoring is quickest.
pub(super) const FEW_STATES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Side {
    /// x = b + W x
    Values,
    /// x = b + Wᵀ x
    Weights,
}

/// The residual to reach at each state, as a share of the largest entry, when both are measured in units.
#[derive(Clone, Copy)]
pub(super) struct Accuracy<'a> {
    pub(super) share: f64,
    pub(super) units: Units<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Units<'a> {
    One,
    Given(&'a [f64]),
    /// Each entry itself, over the marked states. The others are 0.
    Own(&'a [bool]),
}

impl Accuracy<'_> {
    pub(super) const FULL: Self = Self { share: 1e-13, units: Units::One };
}

enum Way {
    Sweeps,
    Factored(Factors<f64>),
    /// With the order for factoring after all, unless that would be too dense.
    Krylov(Option<Ordering>),
}

pub(super) struct Linear<'a> {
    chain: Bellman<'a>,
    transposed: Option<Rows<'a>>,
    /// About the slowest mode of Wᵀ.
    slow_weights: Option<Vec<f64>>,
    /// W and Wᵀ in single precision, each with its slowest mode, for the corrections between sweeps.
    narrow: [Option<(Sliced<f32>, SlowMode)>; 2],
    way: Way,
    watch: Watch<'a>,
}

impl<'a> Linear<'a> {
    pub(super) fn new(chain: Bellman<'a>, transposed: Option<Rows<'a>>, watch: Watch<'a>) -> Self {
        Self { chain, transposed, slow_weights: None, narrow: [None, None], way: Way::Sweeps, watch }
    }

    /// Frees the copies that only make solving quicker.
    pub(super) fn shrink(&mut self) {
        self.narrow = [None, None];
    }

    /// Factors the chain now, or settles for BiCGSTAB.
    pub(super) fn give_up_sweeps(&mut self) -> Result<()> {
        self.shrink();
        let order = Ordering::of(&self.chain, &self.pairs());
        let is_affordable = order.as_ref().is_some_and(|order| order.is_affordable(&self.chain));
        self.way = Way::Krylov(order);
        if is_affordable {
            self.factor()?;
        }
        Ok(())
    }

    /// Moves on from BiCGSTAB to factors, and says whether it did.
    pub(super) fn factor(&mut self) -> Result<bool> {
        let Way::Krylov(order) = &mut self.way else { return Ok(false) };
        let Some(order) = order.take() else { return Ok(false) };
        let factors = Factors::in_doubles(&self.chain, &self.pairs(), order, self.watch)?;
        Ok(factors.map(|factors| self.way = Way::Factored(factors)).is_some())
    }

    fn pairs(&self) -> Vec<u32> {
        (0..self.chain.state_count() as u32).collect()
    }

    /// Solves from the guess in `x`, which may be empty.
    pub(super) fn solve(
        &mut self,
        side: Side,
        b: &[f64],
        x: &mut Vec<f64>,
        accuracy: Accuracy,
    ) -> Result<()> {
        if x.is_empty() || self.chain.rows().factor() == 0.0 {
            *x = b.to_vec();
        }
        if self.chain.rows().factor() == 0.0 {
            return Ok(());
        }
        if matches!(self.way, Way::Sweeps) && (b.len() <= FEW_STATES || !self.sweep(side, b, x, accuracy)?) {
            self.give_up_sweeps()?;
            x.copy_from_slice(b);
        }
        match &self.way {
            Way::Sweeps => {}
            Way::Factored(factors) if side == Side::Values => *x = factors.solve(|state| b[state]).0,
            Way::Factored(factors) => *x = factors.solve_transposed(b),
            Way::Krylov(_) => match self.krylov(side, b, x, accuracy) {
                Err(Error::NotConverged { .. }) if self.factor()? => return self.solve(side, b, x, accuracy),
                outcome => outcome?,
            },
        }
        if sum::largest(x).is_finite() { Ok(()) } else { Err(Error::Overflow) }
    }

    /// A bound on Σ |x − exact| / Σ x, for weights `x` that were solved for a non-negative `b`.
    pub(super) fn weights_error(&mut self, b: &[f64], x: &[f64]) -> Result<f64> {
        if let Way::Factored(factors) = &self.way {
            return Ok(
                2.0 * (factors.roundings() as f64 * sum::ROUNDING + x.len() as f64 * self.chain.slack())
            );
        }
        let (mut residual, mut lifetimes) = (vec![0.0; x.len()], Vec::new());
        let noise = self.chain.slack() + self.rows(Side::Weights).rounding();
        self.rows(Side::Weights).multiply(x, &mut residual);
        let longest = match self.chain.leak_range().0 {
            least if least > 1e-4 => 1.0 / least,
            _ => {
                let ones = vec![1.0; x.len()];
                self.solve(
                    Side::Values,
                    &ones,
                    &mut lifetimes,
                    Accuracy { share: 1e-12, units: Units::One },
                )?;
                Some(2.0 * sum::largest(&lifetimes))
                    .filter(|&longest| longest < 1e11)
                    .unwrap_or(f64::INFINITY)
            }
        };
        let total = sum::of(x).max(f64::MIN_POSITIVE);
        Ok((sum::by(x.len(), |state| (b[state] + residual[state] - x[state]).abs()) / total + 2.0 * noise)
            * longest)
    }

    fn rows(&mut self, side: Side) -> Rows<'_> {
        match side {
            Side::Values => self.chain.rows().view(),
            Side::Weights => self.transposed.get_or_insert_with(|| self.chain.rows().transposed()).view(),
        }
    }

    /// Improves `x` by corrections in single precision for as long as they work well, and returns whether it is done.
    fn refine(
        &mut self,
        side: Side,
        b: &[f64],
        x: &mut Vec<f64>,
        next: &mut Vec<f64>,
        accuracy: Accuracy,
    ) -> Result<bool> {
        let states = b.len();
        self.rows(side);
        let rows = self.transposed.as_ref().filter(|_| side == Side::Weights).unwrap_or(self.chain.rows());
        if side == Side::Weights && self.slow_weights.is_none() {
            // Starting from the right-hand side keeps clear of the states that it never reaches.
            let mut mode: Vec<f64> = b.iter().map(|b| b.abs()).collect();
            for _ in 0..3 {
                rows.multiply(&mode, next);
                std::mem::swap(&mut mode, next);
            }
            self.slow_weights = Some(mode);
        }
        let mode = self.slow_weights.as_ref().filter(|_| side == Side::Weights);
        let narrow = &mut self.narrow[side as usize];
        if narrow.is_none() {
            match mode {
                None => (0..states).for_each(|state| next[state] = self.chain.leak(state)),
                Some(mode) => {
                    rows.multiply(mode, next);
                    next.iter_mut().zip(mode).for_each(|(image, mode)| *image = mode - *image);
                }
            }
            let slice =
                |slow| (Sliced::of_rows(rows, states, rows.entries_before(states), |state| state), slow);
            *narrow = SlowMode::new(next).map(slice);
        }
        let (Some((sliced, slow)), mut last) = (narrow, f64::INFINITY) else { return Ok(false) };
        loop {
            let [_, change, size] = backup(rows, b, x, next, b, accuracy.units);
            if change <= accuracy.share * size {
                std::mem::swap(x, next);
                return Ok(true);
            }
            next.iter_mut().zip(&*x).for_each(|(step, x)| *step -= x);
            let (reduction, direction) =
                (accuracy.share * size / change / 3.0, |state| mode.map_or(1.0, |mode| mode[state]));
            if !(change < last / 2.0 && slow.correct(sliced, next, reduction, direction, x, self.watch)?) {
                return Ok(false);
            }
            if let Units::Own(positive) = accuracy.units {
                x.iter_mut()
                    .zip(positive)
                    .for_each(|(x, &positive)| *x = if positive { x.abs() } else { 0.0 });
            }
            last = change;
        }
    }

    /// Returns whether the sweeps converged quickly.
    fn sweep(&mut self, side: Side, b: &[f64], x: &mut Vec<f64>, accuracy: Accuracy) -> Result<bool> {
        let states = b.len();
        let mut next = vec![0.0; states];
        if self.refine(side, b, x, &mut next, accuracy)? {
            return Ok(true);
        }
        let rows = self.transposed.as_ref().filter(|_| side == Side::Weights).unwrap_or(self.chain.rows());
        // The slowest mode is `direction`, and `gauge` tells how much of it a residual holds.
        let direction: Vec<f64> = match (side, accuracy.units, &self.slow_weights) {
            (Side::Weights, Units::Own(_), _) => Vec::new(),
            (Side::Weights, _, Some(mode)) => mode.clone(),
            _ => vec![1.0; states],
        };
        let gauge: Vec<f64> = match (side, accuracy.units) {
            (Side::Values, Units::Given(units)) => units.iter().map(|unit| unit.powi(-2)).collect(),
            _ => vec![1.0; states],
        };
        let leaked =
            |along: &[f64]| sum::by(states, |state| gauge[state] * along[state] * self.chain.leak(state));
        let fixed_leak = (!direction.is_empty())
            .then(|| (leaked(&direction), sum::by(states, |state| gauge[state] * direction[state])));
        let mut history = Vec::new();
        loop {
            self.watch.tick("iterating")?;
            let [drift, change, size] = backup(rows, b, x, &mut next, &gauge, accuracy.units);
            std::mem::swap(x, &mut next);
            if change <= accuracy.share * size && drift.is_finite() {
                return Ok(true);
            }
            history.push(change);
            if !drift.is_finite()
                || history.len().checked_sub(9).is_some_and(|earlier| change > history[earlier] / 4.0)
                    && history.len() > 20
            {
                return Ok(false);
            }
            match fixed_leak {
                Some((leak, total)) if leak > 0.0 => {
                    let step = drift * (1.0 - leak / total) / leak;
                    x.iter_mut().zip(&direction).for_each(|(x, direction)| *x += step * direction);
                }
                Some(_) => {}
                // What leaks must equal what enters, and scaling to that keeps every zero.
                None => {
                    let scale = Some(sum::of(b) / leaked(x)).filter(|scale| scale.is_normal()).unwrap_or(1.0);
                    x.iter_mut().for_each(|x| *x *= scale);
                }
            }
        }
    }

    fn krylov(&mut self, side: Side, b: &[f64], x: &mut [f64], accuracy: Accuracy) -> Result<()> {
        let (states, watch, slack) = (b.len(), self.watch, self.chain.slack());
        self.rows(side);
        let turned = self.transposed.as_ref().filter(|_| side == Side::Weights).map(|rows| {
            let (turned, _) =
                Bellman::write(states, (states, self.chain.entry_count()), slack, |range, writer| {
                    for state in range {
                        rows.row(state).for_each(|(next, weight)| writer.entry(next, weight));
                        let leak = 1.0 - sum::of(writer.weights());
                        writer.end_pair(0.0, 0.0, leak, 0);
                        writer.end_state();
                    }
                });
            turned
        });
        let (bellman, choice) = (turned.as_ref().unwrap_or(&self.chain), self.pairs());
        let mut workspace = if turned.is_some() { Workspace::uncompensated() } else { Workspace::default() };
        let mut steps = vec![0.0; states];
        for round in 0..30 {
            let [_, change, size] = backup(bellman.rows(), b, x, &mut steps, b, accuracy.units);
            let residual = change / size;
            if change <= accuracy.share.max(8.0 * bellman.noise()) * size {
                return Ok(());
            }
            steps.iter_mut().zip(&*x).for_each(|(step, x)| *step -= x);
            let own = (matches!(accuracy.units, Units::Own(_)) && round > 0).then(|| magnitudes(x));
            let units = if let Units::Given(units) = accuracy.units { Some(units) } else { own.as_deref() };
            workspace.correct(
                &Correction {
                    bellman,
                    choice: &choice,
                    steps: &steps,
                    units,
                    reduction: (accuracy.share / residual / 10.0).max(1e-10),
                },
                x,
                watch,
            )?;
            if let Units::Own(positive) = accuracy.units {
                x.iter_mut()
                    .zip(positive)
                    .for_each(|(x, &positive)| *x = if positive { x.abs() } else { 0.0 });
            }
        }
        Err(Error::NotConverged { what: "a linear system of the chain" })
    }
}

/// Writes b + M x. Returns the gauged sum of the changes, the largest change and the largest entry, in units.
fn backup(rows: &Rows, b: &[f64], x: &[f64], next: &mut [f64], gauge: &[f64], units: Units) -> [f64; 3] {
    let leaf = |states: std::ops::Range<usize>, next: &mut [f64]| {
        vectorized(
            #[inline(always)]
            || {
                rows.multiply_add(states.clone(), x, &b[states.clone()], next);
                states.zip(&*next).fold([0.0; 3], |[drift, change, size], (state, &new)| {
                    let scale = match units {
                        Units::One => 1.0,
                        Units::Given(units) => 1.0 / units[state],
                        Units::Own(positive) if positive[state] && new == 0.0 && x[state] == 0.0 => {
                            return [drift, 1.0, 1.0];
                        }
                        Units::Own(_) => 1.0 / new.abs().max(1e-290),
                    };
                    [
                        drift + gauge[state] * (new - x[state]),
                        sum::greater((new - x[state]).abs() * scale, change),
                        sum::greater(new.abs() * scale, size),
                    ]
                })
            },
        )
    };
    parallel::reduce(
        0..b.len(),
        |state| rows.entries_before(state),
        next,
        leaf,
        |a, b| [a[0] + b[0], a[1].max(b[1]), a[2].max(b[2])],
    )
}
