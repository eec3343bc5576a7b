//! The kernels and the solvers, through the library: `cargo xtask bench kernels`.

use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use mdp_core::engine::{Backup, Bellman, Window};
use mdp_core::{Policy, Task};
use mdp_horizon::{Horizon, Keep};
use rayon::prelude::*;

fn example(name: &str) -> Task {
    mdp_tools::examples::build(name).unwrap().task(None, Some(0.99)).unwrap()
}

/// A backup's bytes per second can be held against those of a plain sum over memory.
fn backups(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("backup");
    group.sample_size(20);
    let memory = vec![1_u64; 100_000_000];
    group.throughput(Throughput::Bytes(8 * memory.len() as u64));
    group.bench_function("memory bandwidth", |b| {
        b.iter(|| black_box(&memory).par_chunks(1 << 16).map(|part| part.iter().sum::<u64>()).sum::<u64>())
    });
    for name in [
        "random:states=20000,actions=50,outcomes=50",
        "random:states=200000,actions=4,outcomes=5",
        "gridworld:size=500",
    ] {
        let task = example(name);
        let backup = Backup::new(Bellman::of(&task), 100);
        let bellman = backup.bellman();
        let (v, mut next) = (vec![1.0; bellman.state_count()], vec![0.0; bellman.state_count()]);
        group.throughput(Throughput::Bytes(
            (12 * bellman.entry_count() + 16 * bellman.pair_count() + 20 * v.len()) as u64,
        ));
        group.bench_function(name, |b| {
            b.iter(|| backup.apply(black_box(&v), Window::default(), &mut next, None))
        });
    }
}

fn solvers(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("library");
    group.sample_size(20);
    for name in [
        "random:states=10",
        "random:states=100",
        "random:states=500",
        "gridworld:size=4",
        "gridworld:size=22",
        "random:states=100000",
        "gridworld:size=300",
    ] {
        let task = example(name);
        let uniform = Policy::uniform(task.dynamics());
        group.bench_function(format!("solve {name}"), |b| b.iter(|| mdp_discount::solve(&task).unwrap()));
        group.bench_function(format!("evaluate {name}"), |b| {
            b.iter(|| mdp_discount::evaluate(&task, &uniform).unwrap())
        });
        group.bench_function(format!("plan {name}"), |b| {
            b.iter(|| Horizon::new(&task, 100).plan_keeping(Keep::Policies).unwrap())
        });
    }
}

criterion_group!(benches, backups, solvers);
criterion_main!(benches);
