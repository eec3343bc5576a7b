//! Where the λ-operator contracts, and where it does not.

use mdp_core::{Dynamics, Policy, Signal, Task};
use mdp_discount::{Features, FixedPoint, Prediction};

use super::{row, section};
use crate::{Result, examples};

pub(super) fn taxi() -> Result<String> {
    let (episodic, constant) = (
        examples::build("taxi:pickup_gamma=0")?.task(None, None)?,
        examples::build("taxi:pickup_gamma=0.99")?.task(None, None)?,
    );
    let factor = |task: &Task, lambda: f64| {
        Prediction::new(task, &Policy::uniform(task.dynamics()))
            .lambda(lambda)
            .analyze(None)
            .map(|analysis| analysis.stationary.contraction.factor)
    };
    let describe = |(lambda, published): (f64, [f64; 2])| {
        Ok(row(
            lambda,
            [factor(&episodic, lambda)?, published[0], factor(&constant, lambda)?, published[1]],
            4,
        ))
    };
    Ok(section(
        "White (2017), s_D of the taxi under a random policy",
        &["λ", "episodic", "published", "γ = 0.99", "published"],
        [(0.0, [0.989, 0.990]), (0.99, [0.483, 0.497])].into_iter().map(describe).collect::<Result<_>>()?,
        "Reproduces: both factors at λ = 0, the constant discount's at λ = 0.99, and that episodes contract faster.\nDoes not reproduce: the episodic factor at λ = 0.99 beyond its first digit.",
    ))
}

pub(super) fn two_state() -> Result<String> {
    let dynamics = Dynamics::from_fn(2, 1, |_, _| [(0, 0.5), (1, 0.5)])?;
    let (task, policy) = (Task::new(&dynamics).with_discount(0.99).build()?, Policy::uniform(&dynamics));
    let analysis =
        Prediction::new(&task, &policy).lambda(Signal::per_next_state(vec![0.9, 0.0])).analyze(None)?;
    Ok(section(
        "White (2017), two states entered alike, γ = 0.99, and λ = 0.9 into the first and 0 into the second",
        &["weighting", "s_D", "published"],
        vec![
            row("on-policy", [analysis.stationary.contraction.factor, 1.27], 3),
            row("emphasis", [analysis.emphasis.contraction.factor, f64::NAN], 3),
        ],
        "Reproduces: with a per-transition λ even the on-policy weighting need not contract. The emphasis does.",
    ))
}

pub(super) fn baird() -> Result<String> {
    const SOLID: usize = 1;
    let dynamics = Dynamics::from_fn(7, 2, |_, action| {
        if action == SOLID { vec![(6, 1.0)] } else { (0..6).map(|next| (next, 1.0 / 6.0)).collect() }
    })?;
    let task = Task::new(&dynamics).with_discount(0.99).build()?;
    let (target, behavior) = (
        Policy::deterministic(&dynamics, |_| SOLID)?,
        Policy::stochastic(&dynamics, |_, action| [6.0 / 7.0, 1.0 / 7.0][action])?,
    );
    let features = Features::from_fn(7, 8, |state, feature| match (state == 6, feature) {
        (false, 7) | (true, 6) => 1.0,
        (true, 7) => 2.0,
        _ => 2.0 * f64::from(state == feature),
    })?;
    let analysis = Prediction::new(&task, &target).behavior(&behavior).analyze(Some(&features))?;
    let describe = |name: &str, weighting: mdp_discount::Weighting, published: &str| {
        let FixedPoint { least_real_part, .. } = weighting.fixed_point.expect("features were given");
        let verdict = if least_real_part < 0.0 { "diverges" } else { "converges" };
        [
            row(name, [weighting.contraction.factor, least_real_part], 4),
            vec![verdict.into(), published.into()],
        ]
        .concat()
    };
    Ok(section(
        "Baird (1995): seven states, eight features, γ = 0.99 and λ = 0",
        &["update", "s_D", "least real part of A's non-zero eigenvalues", "expected update", "published"],
        vec![
            describe("TD", analysis.stationary, "diverges"),
            describe("emphatic TD", analysis.emphasis, "converges"),
        ],
        "Reproduces. Eight features of seven states are dependent, so A also has one zero eigenvalue.",
    ))
}
