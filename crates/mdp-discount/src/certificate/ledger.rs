//! Error bounds that pass from each strongly connected component to those that lead to it.

use mdp_core::engine::{Bellman, Signs, sum};
use mdp_core::{Error, Result};

use super::residual::TIE_ROUNDINGS;
use super::shaping::advantage;
use super::{Certified, SAFETY};
use crate::reduction::Reduction;

/// The answer so far. States are entered after everything that they can reach.
pub(crate) struct Ledger<'b> {
    bellman: &'b Bellman<'b>,
    answer: Certified,
    /// Whether no reward cancels another, so that errors are also shares of the values.
    one_signed: bool,
    /// Each pair's advantage and its error, for the state in hand.
    scratch: Vec<(f64, f64)>,
}

impl<'b> Ledger<'b> {
    /// Starts from exact values, which are NaN for the states still to be entered, and the pairs that attain them.
    pub(crate) fn new(bellman: &'b Bellman, exact: &[f64], ties: Vec<bool>) -> Self {
        let values: Vec<f64> = exact.iter().map(|&value| if value.is_nan() { 0.0 } else { value }).collect();
        let finite = |sign: f64| {
            values.iter().fold(false, |any, value| any | (value * sign > 0.0) & value.is_finite())
        };
        let signs = bellman.reward_signs().or(Signs { positive: finite(1.0), negative: finite(-1.0) });
        let answer = Certified { errors: vec![0.0; values.len()], values, ties };
        Self { bellman, answer, one_signed: !signs.are_mixed(), scratch: Vec::new() }
    }

    pub(crate) fn values(&self) -> &[f64] {
        &self.answer.values
    }

    /// Solves a state that is a component by itself. `widest_tie` caps, for a given value, what an inherited error
    /// may add to the window in which pairs tie.
    #[inline]
    pub(crate) fn enter_single(
        &mut self,
        state: usize,
        usable: impl Fn(usize) -> bool,
        widest_tie: impl Fn(f64) -> f64,
    ) -> Result<()> {
        let (bellman, Certified { values, errors, ties }) = (self.bellman, &mut self.answer);
        let (pairs, mut value) = (bellman.pairs(state), f64::NEG_INFINITY);
        // A lone step that earns nothing and leaks nothing has the weight 1 exactly.
        if let (1, &[next]) = (pairs.len(), bellman.rows().raw(pairs.start).0)
            && bellman.leak(pairs.start) == 0.0
            && bellman.earns_nothing(pairs.start)
            && next as usize != state
        {
            (values[state], errors[state], ties[pairs.start]) =
                (values[next as usize], errors[next as usize], true);
            return Ok(());
        }
        self.scratch.clear();
        for pair in bellman.pairs(state) {
            if !usable(pair) {
                self.scratch.push((0.0, 0.0));
                continue;
            }
            // The self-loop is divided out by adding up what leaves. This state's own entries are still 0.
            let (mut total, mut outflow, mut inherited) = (bellman.rewards()[pair], bellman.leak(pair), 0.0);
            for (next, weight) in bellman.successors(pair).filter(|&(next, _)| next != state) {
                total += weight * values[next];
                outflow += weight;
                inherited += weight * errors[next];
            }
            self.scratch.push((outflow, inherited));
            if outflow > 0.0 {
                value = value.max(total / outflow);
            }
        }
        if !value.is_finite() {
            return Err(Error::Overflow);
        }
        values[state] = value;
        let (mut best, mut best_error) = (f64::NEG_INFINITY, 0.0);
        for (pair, entry) in bellman.pairs(state).zip(&mut self.scratch) {
            let (outflow, inherited) = *entry;
            *entry = (f64::NEG_INFINITY, 0.0);
            if outflow > 0.0 {
                let (gain, error) = advantage(bellman, values, state, pair);
                let sloppiness =
                    2.0 * bellman.slack() + (bellman.rows().raw(pair).0.len() + 2) as f64 * f64::EPSILON;
                *entry = (
                    (gain / outflow).max(f64::MIN),
                    ((error + inherited + sloppiness * gain.abs()) / outflow * (1.0 + 2.0 * sloppiness))
                        .min(f64::MAX / 2.0),
                );
                if entry.0 > best {
                    (best, best_error) = *entry;
                }
            }
        }
        let (rounding, widest) = (TIE_ROUNDINGS * bellman.noise() * value.abs(), widest_tie(value));
        let mut error = 0.0_f64;
        for (pair, &(gain, doubt)) in bellman.pairs(state).zip(&self.scratch) {
            ties[pair] = gain >= best - (rounding + doubt + best_error).min(widest);
            error = error.max(if ties[pair] { gain.abs() } else { gain } + doubt);
        }
        errors[state] = error + if value == 0.0 && error == 0.0 { 0.0 } else { f64::MIN_POSITIVE };
        if best.is_finite() { Ok(()) } else { Err(Error::Overflow) }
    }

    /// Enters a component that was solved with the values here in place of the states beyond it.
    ///
    /// The weights that lead out sum to at most 1, so it inherits at most the largest error out there.
    pub(crate) fn enter(&mut self, members: &[u32], cut: &Reduction, part: &Certified) {
        let (bellman, Certified { values, errors, ties }) = (self.bellman, &mut self.answer);
        let (mut absolute, mut share) = (0.0_f64, 0.0_f64);
        let leads_out =
            |(inner, _): &(usize, _)| members.len() < values.len() && cut.bellman.leak(*inner) > 0.0;
        for (_, &pair) in cut.origin.iter().enumerate().filter(leads_out) {
            for (next, _) in bellman.successors(pair as usize).filter(|&(next, _)| errors[next] > 0.0) {
                absolute = absolute.max(errors[next]);
                share = share.max(errors[next] / values[next].abs());
            }
        }
        for (inner, &state) in members.iter().enumerate() {
            let (value, own) = (part.values[inner], part.error(inner));
            let relative =
                if self.one_signed && share < 1.0 { share * (value.abs() + own) } else { f64::INFINITY };
            (values[state as usize], errors[state as usize]) =
                (value, own * SAFETY + absolute.min(relative) * (1.0 + 8.0 * sum::ROUNDING));
        }
        cut.origin.iter().zip(&part.ties).for_each(|(&pair, &tied)| ties[pair as usize] = tied);
    }

    pub(crate) fn finish(self) -> Certified {
        self.answer
    }
}
