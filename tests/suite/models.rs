//! Seeded models, as plain lists that both the product and the oracles can read.

use mdp_core::{Policy, Task};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    pub next: usize,
    pub probability: f64,
    pub reward: f64,
    pub gamma: f64,
}

/// The outcomes of each action of each state.
#[derive(Clone, Debug)]
pub struct Lists(pub Vec<Vec<Vec<Outcome>>>);

pub fn generator(seed: u64) -> Pcg64 {
    Pcg64::seed_from_u64(seed)
}

pub fn pick<T: Copy>(random: &mut Pcg64, options: &[T]) -> T {
    options[random.random_range(0..options.len())]
}

/// Probabilities that are exact in binary.
pub fn dyadic(random: &mut Pcg64) -> Vec<f64> {
    pick(random, &[&[1.0][..], &[1.0], &[0.5, 0.5], &[0.25, 0.75], &[0.5, 0.25, 0.25]]).to_vec()
}

/// Probabilities that are not exact, and whose sum is sometimes only near 1.
pub fn inexact(random: &mut Pcg64) -> Vec<f64> {
    let weights: Vec<f64> =
        (0..random.random_range(1..=3)).map(|_| random.random::<f64>().powi(3) + 1e-9).collect();
    let total = weights.iter().sum::<f64>() * pick(random, &[1.0, 1.0, 1.000004]);
    weights.iter().map(|weight| weight / total).collect()
}

impl Lists {
    /// Up to `actions` actions in each state. `signal` draws an outcome's reward and γ.
    pub fn random(
        random: &mut Pcg64,
        (states, actions): (usize, usize),
        probabilities: fn(&mut Pcg64) -> Vec<f64>,
        mut signal: impl FnMut(&mut Pcg64) -> (f64, f64),
    ) -> Self {
        let mut pair = |random: &mut Pcg64| {
            let probabilities = probabilities(random);
            let outcome = |probability| {
                let (reward, gamma) = signal(random);
                Outcome { next: random.random_range(0..states), probability, reward, gamma }
            };
            probabilities.into_iter().map(outcome).collect::<Vec<_>>()
        };
        Self(
            (0..states)
                .map(|_| (0..random.random_range(1..=actions)).map(|_| pair(random)).collect())
                .collect(),
        )
    }

    /// From a closure that gives each pair's `(next, probability, reward, γ)`.
    pub fn from_fn<O: IntoIterator<Item = (usize, f64, f64, f64)>>(
        states: usize,
        actions: usize,
        mut outcomes: impl FnMut(usize, usize) -> O,
    ) -> Self {
        let outcome = |(next, probability, reward, gamma)| Outcome { next, probability, reward, gamma };
        let mut of_state = |s| {
            (0..actions)
                .map(|a| outcomes(s, a).into_iter().map(outcome).collect::<Vec<_>>())
                .filter(|pair| !pair.is_empty())
                .collect()
        };
        Self((0..states).map(&mut of_state).collect())
    }

    pub fn rows(&self) -> impl Iterator<Item = (usize, usize, Outcome)> {
        let pairs = self
            .0
            .iter()
            .enumerate()
            .flat_map(|(s, actions)| actions.iter().enumerate().map(move |(a, pair)| (s, a, pair)));
        pairs.flat_map(|(s, a, pair)| pair.iter().map(move |&outcome| (s, a, outcome)))
    }

    pub fn task(&self) -> Task {
        Task::from_outcomes(self.rows().map(|(s, a, o)| (s, a, o.next, o.probability, o.reward, o.gamma)))
            .unwrap()
    }

    pub fn map(&self, change: impl Fn(usize, Outcome) -> Outcome) -> Self {
        let of_state = |(s, actions): (usize, &Vec<Vec<Outcome>>)| {
            actions.iter().map(|pair| pair.iter().map(|&o| change(s, o)).collect()).collect()
        };
        Self(self.0.iter().enumerate().map(of_state).collect())
    }

    /// Every deterministic policy, as each state's action.
    pub fn policies(&self) -> Vec<Vec<usize>> {
        self.0.iter().fold(vec![Vec::new()], |partial, actions| {
            partial
                .iter()
                .flat_map(|policy: &Vec<usize>| (0..actions.len()).map(move |a| [&policy[..], &[a]].concat()))
                .collect()
        })
    }

    /// A stochastic policy's probabilities, by state and action, none of them 0.
    pub fn mixture(&self, random: &mut Pcg64) -> Vec<Vec<f64>> {
        let of_state = |actions: &Vec<_>| {
            let weights: Vec<f64> = actions.iter().map(|_| random.random_range(0.1..1.0)).collect();
            weights.iter().map(|weight| weight / weights.iter().sum::<f64>()).collect()
        };
        self.0.iter().map(of_state).collect()
    }
}

pub fn actions_of(policy: &Policy) -> Vec<usize> {
    (0..policy.actions().state_count()).map(|state| policy.action(state).unwrap()).collect()
}

pub fn stochastic(task: &Task, mixture: &[Vec<f64>]) -> Policy {
    Policy::stochastic(task.dynamics(), |s, a| mixture[s][a]).unwrap()
}

/// A slippery grid with random costs, whose last cell ends the episode.
pub fn grid(side: usize, gamma: f64, seed: u64) -> Lists {
    let mut random = generator(seed);
    let costs: Vec<f64> = (0..side * side).map(|_| random.random_range(0.5..1.5)).collect();
    Lists::from_fn(side * side, 4, |s, a| {
        [(0, 0.8), (1, 0.1), (3, 0.1)].map(|(turn, p)| {
            let (row, column) = (s / side, s % side);
            let next = [
                row.saturating_sub(1) * side + column,
                row * side + (column + 1).min(side - 1),
                (row + 1).min(side - 1) * side + column,
                row * side + column.saturating_sub(1),
            ][(a + turn) % 4];
            (next, p, -costs[s], if next == side * side - 1 { 0.0 } else { gamma })
        })
    })
}

/// Random successors and rewards, with a constant discount.
pub fn garnet(states: usize, gamma: f64, seed: u64) -> Lists {
    let mut random = generator(seed);
    Lists::from_fn(states, 3, |_, _| {
        [0.4, 0.3, 0.2, 0.1]
            .map(|p| (random.random_range(0..states), p, random.random_range(-1.0..1.0), gamma))
    })
}

/// Runs `work` on a pool of this many threads.
pub fn on_threads<R: Send>(threads: usize, work: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// Property tests are seeded, so that a run can be repeated.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            found == expected || (found - expected).abs() <= tolerance,
            "at {index}: {found} is not within {tolerance} of {expected}"
        );
    }
}
