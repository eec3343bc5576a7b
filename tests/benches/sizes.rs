//! Random models at the two ends of the scale, through the library.
//!
//! `small STATES` prints the seconds per solve, and `huge TRANSITIONS` builds and solves one model.

use std::hint::black_box;
use std::time::Instant;

use mdp_core::{Dynamics, Signal, Task, Tolerance};
use rand::{RngExt, SeedableRng};

fn random_task(states: usize, actions: usize, outcomes: usize, gamma: f64, seed: u64) -> Task {
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
    let dynamics = Dynamics::from_fn(states, actions, |_, _| {
        let mut row: Vec<(usize, f64)> =
            (0..outcomes).map(|_| (random.random_range(0..states), random.random_range(0.01..1.0))).collect();
        row.sort_unstable_by_key(|outcome| outcome.0);
        row.dedup_by_key(|outcome| outcome.0);
        let total: f64 = row.iter().map(|outcome| outcome.1).sum();
        row.into_iter().map(move |(next, weight)| (next, weight / total))
    });
    let rewards = Signal::per_pair((0..states * actions).map(|_| random.random_range(-1.0..1.0)).collect());
    Task::new(&dynamics.unwrap()).with_reward(rewards).with_discount(gamma).build().unwrap()
}

fn main() {
    let (arguments, solver) = (
        std::env::args().collect::<Vec<_>>(),
        mdp_discount::Solver::new().tolerance(Tolerance::Absolute(1e-6)),
    );
    match (arguments.get(1).map(String::as_str), arguments.get(2).and_then(|size| size.parse::<usize>().ok()))
    {
        (Some("small"), Some(states)) => {
            let tasks: Vec<Task> = (0..200).map(|seed| random_task(states, 4, 5, 0.95, seed)).collect();
            let round = |_| {
                let start = Instant::now();
                tasks.iter().for_each(|task| _ = black_box(solver.solve(task).unwrap()));
                start.elapsed().as_secs_f64() / tasks.len() as f64
            };
            println!("{}", (0..5).map(round).fold(f64::MAX, f64::min));
        }
        (Some("huge"), Some(transitions)) => {
            let start = Instant::now();
            let task = random_task(transitions / 100, 5, 20, 0.99, 0);
            println!("built {} transitions in {:.1?}", task.dynamics().outcome_count(), start.elapsed());
            let start = Instant::now();
            println!(
                "solved to {:.1e} in {:.1?}",
                solver.solve(&task).unwrap().error_bound(),
                start.elapsed()
            );
        }
        _ => eprintln!("usage: small STATES, or huge TRANSITIONS"),
    }
}
