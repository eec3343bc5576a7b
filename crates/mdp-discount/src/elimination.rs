//! Sparse Gaussian elimination that never subtracts (Grassmann, Taksar and Heyman, 1985).
//!
//! A pivot is the sum of what leaves a state and never 1 less what stays, so every entry keeps its relative
//! accuracy however stiff the chain is.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use mdp_core::engine::Bellman;
use mdp_core::{Result, Watch};
use num_rational::BigRational;
use num_traits::Zero;

/// The arithmetic that an elimination runs in.
pub(crate) trait Number: Clone + Zero {
    /// The value of a finite double.
    fn exactly(value: f64) -> Self;
    /// Adds a · b, and returns whether the result is too small to be accurate.
    fn add_product(&mut self, a: &Self, b: &Self) -> bool;
    fn over(&self, divisor: &Self) -> Self;
    /// The time of one operation on this number, against one on doubles.
    fn cost(&self) -> f64;
}

impl Number for f64 {
    fn exactly(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn add_product(&mut self, a: &Self, b: &Self) -> bool {
        *self += a * b;
        self.abs() < 1e-290 && *a != 0.0 && *b != 0.0 && (a * b).abs() < 1e-290
    }

    fn over(&self, divisor: &Self) -> Self {
        self / divisor
    }

    fn cost(&self) -> f64 {
        1.0
    }
}

impl Number for BigRational {
    fn exactly(value: f64) -> Self {
        Self::from_float(value).expect("the value is finite")
    }

    fn add_product(&mut self, a: &Self, b: &Self) -> bool {
        *self += a * b;
        false
    }

    fn over(&self, divisor: &Self) -> Self {
        self / divisor
    }

    fn cost(&self) -> f64 {
        let bits = self.numer().bits().max(self.denom().bits()) as f64;
        2000.0 + bits * (80.0 + bits / 8.0)
    }
}

/// An order of elimination that keeps the factors sparse.
pub(crate) struct Ordering {
    states: Vec<u32>,
    place: Vec<u32>,
    work: usize,
}

impl Ordering {
    /// The most work that an elimination may take, in operations on doubles: some tens of seconds.
    pub(crate) const BUDGET: f64 = 2e10;
    /// Below this many states the order hardly matters.
    const SMALL: usize = 40;

    /// Orders a policy's states by approximate minimum degree, unless the factors would still be too large.
    pub(crate) fn of(bellman: &Bellman, choice: &[u32]) -> Option<Self> {
        let count = choice.len();
        if count <= Self::SMALL {
            let all: Vec<u32> = (0..count as u32).collect();
            return Some(Self { states: all.clone(), place: all, work: count.pow(3) });
        }
        let (mut first, mut next) = (vec![0], Vec::new());
        for (state, &pair) in choice.iter().enumerate() {
            let mut row: Vec<usize> =
                bellman.successors(pair as usize).map(|(next, _)| next).chain([state]).collect();
            row.sort_unstable();
            row.dedup();
            next.extend(row);
            first.push(next.len());
        }
        let (states, place, info) = amd::order(count, &first, &next, &amd::Control::default()).ok()?;
        let narrow = |indices: Vec<usize>| indices.into_iter().map(|index| index as u32).collect();
        (info.n_mult_subs_lu as f64 <= Self::BUDGET && info.lnz <= 100_000_000).then(|| Self {
            states: narrow(states),
            place: narrow(place),
            work: info.n_mult_subs_lu + 20 * info.lnz + 60 * count,
        })
    }

    /// Whether eliminating is worth it before iteration has been tried: on lines and planes, but not in space.
    pub(crate) fn is_affordable(&self, chain: &Bellman) -> bool {
        self.work <= 100_000_000 + 10_000 * chain.entry_count()
    }

    /// Roughly what ordering and eliminating cost, in operations on doubles.
    pub(crate) fn work(&self) -> usize {
        self.work
    }
}

/// The triangular factors of I − W under a policy, with rows and columns in the order of elimination.
pub(crate) struct Factors<N> {
    order: Ordering,
    lower: Triangle<N>,
    /// Each row is divided by its pivot.
    upper: Triangle<N>,
    pivots: Vec<N>,
    roundings: usize,
    underflowed: bool,
}

struct Triangle<N> {
    first: Vec<usize>,
    entries: Vec<(u32, N)>,
}

impl<N> Triangle<N> {
    fn new() -> Self {
        Self { first: vec![0], entries: Vec::new() }
    }

    fn row(&self, row: usize) -> &[(u32, N)] {
        &self.entries[self.first[row]..self.first[row + 1]]
    }
}

impl<N: Number> Factors<N> {
    /// Factors the rows `choice`. Gives nothing if the policy does not end, or the budget runs out.
    pub(crate) fn new(
        bellman: &Bellman,
        choice: &[u32],
        order: Ordering,
        budget: &mut f64,
        watch: Watch,
    ) -> Result<Option<Self>> {
        let count = choice.len();
        let mut this = Self {
            order,
            lower: Triangle::new(),
            upper: Triangle::new(),
            pivots: Vec::new(),
            roundings: 0,
            underflowed: false,
        };
        let mut leaks: Vec<N> = Vec::with_capacity(count);
        let mut work = Row {
            weights: vec![N::zero(); count],
            seen: vec![u32::MAX; count],
            earlier: BinaryHeap::new(),
            later: Vec::new(),
        };
        let (one, mut reported) = (N::exactly(1.0), *budget);
        for row in 0..count as u32 {
            let pair = choice[this.order.states[row as usize] as usize] as usize;
            let mut leak = N::exactly(bellman.leak(pair));
            work.seen[row as usize] = row;
            for (next, weight) in bellman.successors(pair) {
                this.underflowed |=
                    work.at(row, this.order.place[next]).add_product(&N::exactly(weight), &one);
                this.roundings += 1;
            }
            while let Some(Reverse(earlier)) = work.earlier.pop() {
                let weight = std::mem::replace(&mut work.weights[earlier as usize], N::zero());
                let onward = this.upper.row(earlier as usize);
                for (column, share) in onward {
                    this.underflowed |= work.at(row, *column).add_product(&weight, share);
                }
                this.underflowed |= leak.add_product(&weight, &leaks[earlier as usize]);
                *budget -= (onward.len() + 1) as f64 * weight.cost().max(leak.cost());
                this.roundings += onward.len() + 4;
                this.lower.entries.push((earlier, weight));
            }
            // What returns to this state is dropped: the pivot is what leaves.
            work.weights[row as usize] = N::zero();
            let pivot = work
                .later
                .iter()
                .fold(leak.clone(), |sum, &column| sum + work.weights[column as usize].clone());
            *budget -= 3.0 * (work.later.len() + 1) as f64 * pivot.cost();
            if pivot.is_zero() || *budget < 0.0 {
                return Ok(None);
            }
            this.roundings += 2 * work.later.len() + 4;
            for column in work.later.drain(..) {
                this.upper.entries.push((
                    column,
                    std::mem::replace(&mut work.weights[column as usize], N::zero()).over(&pivot),
                ));
            }
            leaks.push(leak.over(&pivot));
            this.pivots.push(pivot);
            this.lower.first.push(this.lower.entries.len());
            this.upper.first.push(this.upper.entries.len());
            if reported - *budget > 1e7 {
                reported = *budget;
                watch.count("eliminating", row as usize, count)?;
            }
        }
        Ok(Some(this))
    }

    /// Solves x = b + W x, and says whether anything underflowed on the way.
    pub(crate) fn solve(&self, b: impl Fn(usize) -> N) -> (Vec<N>, bool) {
        let (mut x, mut underflowed): (Vec<N>, _) = (Vec::with_capacity(self.pivots.len()), self.underflowed);
        for (row, pivot) in self.pivots.iter().enumerate() {
            let mut sum = b(self.order.states[row] as usize);
            self.lower
                .row(row)
                .iter()
                .for_each(|(column, weight)| underflowed |= sum.add_product(weight, &x[*column as usize]));
            x.push(sum.over(pivot));
        }
        for row in (0..x.len()).rev() {
            let mut sum = x[row].clone();
            self.upper
                .row(row)
                .iter()
                .for_each(|(column, share)| underflowed |= sum.add_product(share, &x[*column as usize]));
            x[row] = sum;
        }
        (self.order.place.iter().map(|&place| x[place as usize].clone()).collect(), underflowed)
    }

    /// The sum, over all changes made to a row, of the roundings that each put into its entries.
    pub(crate) fn roundings(&self) -> usize {
        self.roundings
    }
}

impl Factors<f64> {
    /// [`Factors::new`], with the whole budget.
    pub(crate) fn in_doubles(
        bellman: &Bellman,
        choice: &[u32],
        order: Ordering,
        watch: Watch,
    ) -> Result<Option<Self>> {
        Self::new(bellman, choice, order, &mut { Ordering::BUDGET }, watch)
    }

    /// Solves x = b + Wᵀ x.
    pub(crate) fn solve_transposed(&self, b: &[f64]) -> Vec<f64> {
        let mut x: Vec<f64> = self.order.states.iter().map(|&state| b[state as usize]).collect();
        for row in 0..x.len() {
            let own = x[row];
            self.upper.row(row).iter().for_each(|&(column, share)| x[column as usize] += share * own);
        }
        for row in (0..x.len()).rev() {
            x[row] /= self.pivots[row];
            let own = x[row];
            self.lower.row(row).iter().for_each(|&(column, weight)| x[column as usize] += weight * own);
        }
        self.order.place.iter().map(|&place| x[place as usize]).collect()
    }
}

/// The row being eliminated, spread out.
struct Row<N> {
    weights: Vec<N>,
    /// The last row that had an entry in each column.
    seen: Vec<u32>,
    earlier: BinaryHeap<Reverse<u32>>,
    later: Vec<u32>,
}

impl<N> Row<N> {
    #[inline(always)]
    fn at(&mut self, row: u32, column: u32) -> &mut N {
        if std::mem::replace(&mut self.seen[column as usize], row) != row {
            if column < row { self.earlier.push(Reverse(column)) } else { self.later.push(column) }
        }
        &mut self.weights[column as usize]
    }
}
