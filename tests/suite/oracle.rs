//! Exact answers in fractions, straight from the definitions. No code is shared with the solvers.

use num_rational::{BigRational, Ratio};
use num_traits::{Num, Signed, ToPrimitive};

use crate::models::Lists;

pub trait Exact: Clone + Num + Signed + PartialOrd + ToPrimitive + std::fmt::Debug {
    fn of(value: f64) -> Self;
}

impl Exact for BigRational {
    fn of(value: f64) -> Self {
        Self::from_float(value).unwrap()
    }
}

/// Quick fractions, for models whose numbers are all multiples of 1/4.
pub type Small = Ratio<i128>;

impl Exact for Small {
    fn of(value: f64) -> Self {
        assert_eq!((value * 4.0).fract(), 0.0);
        Self::new((value * 4.0) as i128, 4)
    }
}

#[derive(Clone, Debug, PartialEq, PartialOrd)]
pub enum Total<T> {
    MinusInfinity,
    Finite(T),
    /// It outranks every finite value, because the best value then depends on it.
    Undefined,
    Infinity,
}

impl<T: Exact> Total<T> {
    /// Whether a computed value is this one, to within a bound that is checked exactly.
    pub fn is_covered_by(&self, value: f64, bound: f64) -> bool
    where
        T: Into<Big>,
    {
        match self {
            Self::MinusInfinity => value == f64::NEG_INFINITY,
            Self::Infinity => value == f64::INFINITY,
            Self::Undefined => false,
            Self::Finite(exact) => {
                value.is_finite()
                    && (exact.clone().into().0 - BigRational::of(value)).abs() <= BigRational::of(bound)
            }
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::MinusInfinity => Self::Infinity,
            Self::Infinity => Self::MinusInfinity,
            Self::Undefined => Self::Undefined,
            Self::Finite(value) => Self::Finite(-value),
        }
    }
}

pub struct Big(BigRational);

impl From<BigRational> for Big {
    fn from(value: BigRational) -> Self {
        Self(value)
    }
}

impl From<Small> for Big {
    fn from(value: Small) -> Self {
        Self(BigRational::new((*value.numer()).into(), (*value.denom()).into()))
    }
}

pub fn sum<T: Exact>(terms: impl IntoIterator<Item = T>) -> T {
    terms.into_iter().fold(T::zero(), |sum, term| sum + term)
}

/// Solves A x = b by Gauss–Jordan elimination.
pub fn solve_linear<T: Exact>(mut a: Vec<Vec<T>>, mut b: Vec<T>) -> Vec<T> {
    for column in 0..b.len() {
        let pivot = (column..b.len()).find(|&row| !a[row][column].is_zero()).expect("the matrix is regular");
        a.swap(column, pivot);
        b.swap(column, pivot);
        for row in (0..b.len()).filter(|&row| row != column) {
            let factor = a[row][column].clone() / a[column][column].clone();
            a[row] = a[row]
                .iter()
                .zip(&a[column])
                .map(|(own, pivot)| own.clone() - factor.clone() * pivot.clone())
                .collect();
            b[row] = b[row].clone() - factor * b[column].clone();
        }
    }
    (0..b.len()).map(|row| b[row].clone() / a[row][row].clone()).collect()
}

/// P_π,γ and r_π.
#[derive(Clone)]
pub struct Chain<T> {
    pub weights: Vec<Vec<T>>,
    pub rewards: Vec<T>,
    /// Whether a state may take a pair whose mean reward is not 0.
    rewarded: Vec<bool>,
}

impl<T: Exact> Chain<T> {
    pub fn of(model: &Lists, policy: &[usize]) -> Self {
        Self::mixed(model, |s, a| f64::from(policy[s] == a))
    }

    pub fn mixed(model: &Lists, share: impl Fn(usize, usize) -> f64) -> Self {
        let n = model.0.len();
        let mut chain = Self {
            weights: vec![vec![T::zero(); n]; n],
            rewards: vec![T::zero(); n],
            rewarded: vec![false; n],
        };
        for (s, actions) in model.0.iter().enumerate() {
            let total = sum((0..actions.len()).map(|a| T::of(share(s, a))));
            for (a, outcomes) in actions.iter().enumerate().filter(|&(a, _)| share(s, a) > 0.0) {
                let scale =
                    T::of(share(s, a)) / total.clone() / sum(outcomes.iter().map(|o| T::of(o.probability)));
                let mean =
                    scale.clone() * sum(outcomes.iter().map(|o| T::of(o.probability) * T::of(o.reward)));
                chain.rewarded[s] |= !mean.is_zero();
                chain.rewards[s] = chain.rewards[s].clone() + mean;
                for o in outcomes {
                    chain.weights[s][o.next] = chain.weights[s][o.next].clone()
                        + scale.clone() * T::of(o.probability) * T::of(o.gamma);
                }
            }
        }
        chain
    }

    pub fn step(&self, v: &[T]) -> Vec<T> {
        self.weights
            .iter()
            .zip(&self.rewards)
            .map(|(row, r)| r.clone() + sum(row.iter().zip(v).map(|(w, v)| w.clone() * v.clone())))
            .collect()
    }

    /// The states that each state reaches, itself included.
    fn reached(&self) -> Vec<Vec<usize>> {
        let from = |start: usize| {
            let (mut found, mut done) = (vec![start], 0);
            while let Some(&s) = found.get(done) {
                let new: Vec<usize> = (0..self.rewards.len())
                    .filter(|next| !self.weights[s][*next].is_zero() && !found.contains(next))
                    .collect();
                found.extend(new);
                done += 1;
            }
            found
        };
        (0..self.rewards.len()).map(from).collect()
    }

    /// The long-run mean reward of each state that is in a class which is never left.
    fn class_means(&self, reached: &[Vec<usize>]) -> Vec<Option<T>> {
        let mean = |s: usize| {
            let class = &reached[s];
            class
                .iter()
                .all(|&other| reached[other].contains(&s) && sum(self.weights[other].clone()).is_one())
                .then(|| {
                    let balance = |&to: &usize| {
                        class
                            .iter()
                            .map(|&from| self.weights[from][to].clone() - T::of(f64::from(from == to)))
                            .collect()
                    };
                    let (mut a, mut b): (Vec<Vec<T>>, _) =
                        (class.iter().map(balance).collect(), vec![T::zero(); class.len()]);
                    (a[0], b[0]) = (vec![T::one(); class.len()], T::one());
                    sum(solve_linear(a, b)
                        .into_iter()
                        .zip(class)
                        .map(|(share, &state)| share * self.rewards[state].clone()))
                })
        };
        (0..reached.len()).map(mean).collect()
    }

    /// Solves v = b + W v, with v = `fixed` where that is given.
    fn solve(&self, b: &[T], fixed: &[Option<T>]) -> Vec<T> {
        let n = b.len();
        let entry = |s: usize, next: usize| {
            T::of(f64::from(s == next))
                - if fixed[s].is_some() { T::zero() } else { self.weights[s][next].clone() }
        };
        let a = (0..n).map(|s| (0..n).map(|next| entry(s, next)).collect()).collect();
        solve_linear(a, (0..n).map(|s| fixed[s].clone().unwrap_or_else(|| b[s].clone())).collect())
    }

    pub fn totals(&self) -> Vec<Total<T>> {
        let reached = self.reached();
        let means = self.class_means(&reached);
        let finite = self.solve(
            &self.rewards,
            &means.iter().map(|mean| mean.as_ref().map(|_| T::zero())).collect::<Vec<_>>(),
        );
        let total = |(reached, finite): (&Vec<usize>, T)| {
            let meets = |test: &dyn Fn(usize, &T) -> bool| {
                reached.iter().any(|&s| means[s].as_ref().is_some_and(|mean| test(s, mean)))
            };
            match (
                meets(&|_, mean| mean.is_positive()),
                meets(&|_, mean| mean.is_negative()),
                meets(&|s, mean| mean.is_zero() && self.rewarded[s]),
            ) {
                (true, true, _) | (.., true) => Total::Undefined,
                (true, ..) => Total::Infinity,
                (_, true, _) => Total::MinusInfinity,
                _ => Total::Finite(finite),
            }
        };
        reached.iter().zip(finite).map(total).collect()
    }

    pub fn gains(&self) -> Vec<T> {
        self.solve(&vec![T::zero(); self.rewards.len()], &self.class_means(&self.reached()))
    }

    pub fn with_rewards(&self, rewards: Vec<T>) -> Self {
        Self { rewarded: rewards.iter().map(|reward| !reward.is_zero()).collect(), rewards, ..self.clone() }
    }
}

/// The best of each state's values over all deterministic policies.
pub fn best<V: PartialOrd>(model: &Lists, values: impl Fn(&[usize]) -> Vec<V>) -> Vec<V> {
    let better =
        |a: Vec<V>, b: Vec<V>| a.into_iter().zip(b).map(|(a, b)| if b > a { b } else { a }).collect();
    model.policies().iter().map(|policy| values(policy)).reduce(better).unwrap()
}

#[track_caller]
pub fn assert_covers<T: Exact + Into<Big>>(
    found: &mdp_core::Values,
    exact: &[Total<T>],
    context: &dyn std::fmt::Debug,
) {
    for (state, exact) in exact.iter().enumerate() {
        let (value, bound) = (found.value(state), found.error(state));
        assert!(
            exact.is_covered_by(value, bound),
            "state {state}: {value} ± {bound} against {exact:?} in {context:?}"
        );
    }
}
