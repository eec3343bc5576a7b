//! The λ-operator, emphasis, contraction and TD, against dense linear algebra.

use mdp_core::{Distribution, Dynamics, Error, Policy, Signal, Task};
use mdp_discount::{Algorithm, Features, Learner, Prediction, Step, Weights};
use nalgebra::{DMatrix, DVector};
use proptest::prelude::*;
use rand::RngExt;

use crate::models::*;

/// A prediction problem, and its matrices in full.
struct Case {
    task: Task,
    policies: [Policy; 2],
    lambda: Signal,
    features: DMatrix<f64>,
    p_lambda: DMatrix<f64>,
    r_lambda: DVector<f64>,
    successor: DMatrix<f64>,
    values: DVector<f64>,
    weights: [DVector<f64>; 2],
}

impl Case {
    fn new(mut model: Lists, seed: u64) -> Self {
        let (n, mut random) = (model.0.len(), generator(seed));
        model.0.iter_mut().enumerate().for_each(|(s, actions)| actions[0][0].next = (s + 1) % n);
        let task = model.task().edit().interest(|_| random.random_range(0.1..2.0)).build().unwrap();
        let policies = [(); 2].map(|()| stochastic(&task, &model.mixture(&mut random)));
        let lambda = if seed.is_multiple_of(2) {
            Signal::from_fn(task.dynamics(), |_| pick(&mut random, &[0.0, 0.5, 1.0]))
        } else {
            0.8.into()
        };
        let matrix = |policy: &Policy, factor: &dyn Fn(mdp_core::Transition) -> f64| {
            let mut matrix = DMatrix::zeros(n, n);
            task.dynamics().transitions().for_each(|t| {
                matrix[(t.state, t.next)] += policy.probability(t.state, t.action) * t.probability * factor(t)
            });
            matrix
        };
        let (eye, discounted, traced) = (
            DMatrix::<f64>::identity(n, n),
            matrix(&policies[0], &|t| task.gamma(t)),
            matrix(&policies[0], &|t| task.gamma(t) * lambda.at(t)),
        );
        let (rewards, inverse) = (
            matrix(&policies[0], &|t| task.reward().at(t)).column_sum(),
            (&eye - &traced).try_inverse().unwrap(),
        );
        let (p_lambda, successor) =
            (&inverse * (&discounted - traced), (&eye - discounted).try_inverse().unwrap());
        let d = (&eye - matrix(&policies[1], &|_| 1.0).transpose())
            .add_scalar(1.0)
            .lu()
            .solve(&DVector::repeat(n, 1.0))
            .unwrap();
        let m = (&eye - p_lambda.transpose())
            .lu()
            .solve(&DVector::from_fn(n, |s, _| d[s] * task.interest(s)))
            .unwrap();
        let features = DMatrix::from_fn(n, 2, |_, _| random.random_range(-1.0..1.0));
        Self {
            features,
            p_lambda,
            r_lambda: inverse * &rewards,
            values: &successor * rewards,
            successor,
            weights: [d, m],
            task,
            policies,
            lambda,
        }
    }

    fn prediction(&self) -> Prediction<'_> {
        Prediction::new(&self.task, &self.policies[0]).behavior(&self.policies[1]).lambda(self.lambda.clone())
    }

    fn features(&self) -> Features {
        Features::from_fn(self.features.nrows(), 2, |state, feature| self.features[(state, feature)]).unwrap()
    }

    fn check(&self) {
        let (analysis, x) = (self.prediction().analyze(Some(&self.features())).unwrap(), &self.features);
        for (found, d) in [&analysis.stationary, &analysis.emphasis].into_iter().zip(&self.weights) {
            assert_close(found.weights.values(), d.as_slice(), 1e-9 * d.max());
            let scaled =
                DMatrix::from_fn(d.len(), d.len(), |i, j| self.p_lambda[(i, j)] * (d[i] / d[j]).sqrt());
            let (norm, contraction) = (scaled.singular_values().max(), found.contraction);
            assert_close(&[contraction.factor], &[norm], 1e-6 * norm.max(1.0));
            assert!(norm <= contraction.upper_bound * (1.0 + 1e-7));

            let weighted = x.transpose() * DMatrix::from_diagonal(d);
            let a = &weighted * (x - &self.p_lambda * x);
            let (w, point) = (
                a.clone().lu().solve(&(&weighted * &self.r_lambda)).unwrap(),
                found.fixed_point.as_ref().unwrap(),
            );
            assert_close(point.weights.as_ref().unwrap(), w.as_slice(), 1e-7 * (1.0 + w.amax()).powi(2));
            let error = (x * &w - &self.values).map(|e| e * e).dot(d).sqrt();
            assert_close(&[point.error.unwrap()], &[error], 1e-6 * (1.0 + error).powi(2));
            assert!(
                point.bound.is_none_or(|bound| error <= bound + 1e-7)
                    && point.stable == (a.trace() > 0.0 && a.determinant() > 0.0)
            );
        }
        let ([d, m], row_sum) = (&self.weights, self.p_lambda.column_sum().max());
        let least = (0..d.len()).map(|s| d[s] * self.task.interest(s) / m[s]).fold(1.0, f64::min);
        assert_close(&[analysis.emphasis.contraction.upper_bound.powi(2)], &[row_sum * (1.0 - least)], 1e-7);

        let (v, first) = (x.column(0).clone_owned(), Distribution::point(d.len(), 0).unwrap());
        let operate = |operator: &mut mdp_discount::LambdaOperator| {
            assert_close(
                &operator.apply(v.as_slice())?,
                (&self.r_lambda + &self.p_lambda * &v).as_slice(),
                1e-9,
            );
            assert_close(
                &operator.multiply_transposed(v.as_slice())?,
                (self.p_lambda.transpose() * &v).as_slice(),
                1e-9,
            );
            assert_close(
                operator.visits(first.probabilities())?.values(),
                self.successor.row(0).transpose().as_slice(),
                1e-9,
            );
            Ok(())
        };
        self.prediction().with_operator(operate).unwrap();
    }
}

fn small(seed: u64) -> Case {
    let model = Lists::random(
        &mut generator(seed),
        (5, 2),
        |_| vec![0.5, 0.25, 0.25],
        |random| (random.random_range(-1.0..1.0), pick(random, &[0.0, 0.7, 0.95])),
    );
    Case::new(model, seed)
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn small_problems_agree_with_dense_algebra(seed: u64) {
        small(seed).check();
    }
}

#[test]
fn the_iterative_routes_agree_with_dense_algebra() {
    for seed in 0..2 {
        Case::new(garnet(230, 0.95, seed), seed).check();
        Case::new(grid(15, 0.99, seed), seed).check();
    }
}

#[test]
fn a_constant_discount_on_policy_has_its_closed_form() {
    let task = garnet(300, 0.9, 1).task();
    let policy = Policy::uniform(task.dynamics());
    let prediction = Prediction::new(&task, &policy).lambda(0.6);
    let iterated =
        prediction.with_operator(|operator| operator.contraction(&prediction.stationary()?)).unwrap();
    assert_close(
        &[iterated.factor, iterated.error_factor().unwrap() / 10.0],
        &[0.9 * 0.4 / 0.46, 0.46],
        1e-6,
    );
}

#[test]
fn large_nearly_decomposable_and_drifting_chains_have_their_stationary_distribution() {
    // Two well-mixed halves, joined by 1e-18 one way and 3e-18 the other.
    let halves = Dynamics::from_fn(600, 1, |s, _| {
        [1, 7, 31, 0].map(|k| {
            if k == 0 {
                ((s + 300) % 600, [1e-18, 3e-18][s / 300])
            } else {
                (s / 300 * 300 + (s * k + k) % 300, 1.0 / 3.0)
            }
        })
    });
    let drifting = Dynamics::from_fn(400, 1, |s, _| [(s.saturating_sub(1), 0.75), ((s + 1).min(399), 0.25)]);
    let stationary = |dynamics: Dynamics| {
        Prediction::new(&Task::new(&dynamics).build().unwrap(), &Policy::uniform(&dynamics))
            .stationary()
            .unwrap()
    };
    assert_close(&[stationary(halves.unwrap()).values()[..300].iter().sum()], &[0.75], 1e-10);
    let ratios: Vec<f64> =
        stationary(drifting.unwrap()).values().iter().zip(0..).map(|(d, s)| d * 3_f64.powi(s)).collect();
    assert_close(&ratios, &[2.0 / 3.0; 400], 1e-10);
}

#[test]
fn loosely_joined_halves_that_are_too_dense_to_factor_have_their_stationary_distribution() {
    let (half, mut random) = (20_000, generator(0));
    let onward: Vec<[usize; 3]> =
        (0..2 * half).map(|_| [(); 3].map(|()| random.random_range(0..half))).collect();
    let halves = Dynamics::from_fn(2 * half, 1, |s, _| {
        let (own, leaving, [a, b, c]) = (s / half * half, [1e-3, 3e-3][s / half], onward[s]);
        let staying = (1.0 - leaving) / 3.0;
        [(own + (s + 1) % half, staying), (own + a, staying), (own + b, staying), (half - own + c, leaving)]
    })
    .unwrap();
    let (task, policy) = (Task::new(&halves).build().unwrap(), Policy::uniform(&halves));
    let stationary = Prediction::new(&task, &policy).stationary().unwrap();
    assert_close(&[stationary.values()[..half].iter().sum()], &[0.75], 1e-8);
}

#[test]
fn each_assumption_has_a_witness() {
    let dynamics = Dynamics::from_outcomes([
        (0, 0, 1, 0.25),
        (0, 0, 2, 0.75),
        (0, 1, 0, 1.0),
        (1, 0, 1, 1.0),
        (2, 0, 2, 1.0),
    ])
    .unwrap();
    let task = Task::new(&dynamics)
        .discount(|t| if t.next == 2 { 1.0 } else { 0.5 })
        .interest(|s| f64::from(s != 1))
        .build()
        .unwrap();
    let (target, behavior) = (Policy::uniform(&dynamics), Policy::deterministic(&dynamics, |_| 0).unwrap());
    let prediction = Prediction::new(&task, &target).behavior(&behavior);
    let found = prediction
        .violations(Some(&Features::from_fn(3, 2, |s, f| if s == 1 { f as f64 } else { 1.0 }).unwrap()))
        .unwrap();
    assert_eq!(
        (found.closed_classes, found.undiscounted, found.uncovered),
        (Some((1, 2)), Some(2), Some((0, 1)))
    );
    assert_close(&found.unseen_function.unwrap().0, &[-1.0, 1.0], 1e-12);
    assert_eq!(prediction.stationary().unwrap_err(), Error::SeveralClosedClasses { first: 1, second: 2 });

    let from = |state| prediction.clone().restarts(Distribution::point(3, state).unwrap(), 0.0);
    assert_close(from(0).stationary().unwrap().values(), &[0.0, 0.25, 0.75], 1e-15);
    assert_eq!(from(0).analyze(None).unwrap_err(), Error::NeverDiscounted { state: 2 });
    assert_close(&[from(1).analyze(None).unwrap().spectral_radius.value], &[1.0], 1e-12);
    let lopsided =
        prediction.with_operator(|operator| operator.contraction(&Weights::new(vec![0.0, 1.0, 0.0])?));
    assert_close(&[lopsided.unwrap().factor], &[0.5], 1e-9);
}

#[test]
fn dependent_features_get_the_solution_of_least_norm() {
    let case = small(3);
    let twice = Features::from_fn(5, 3, |state, feature| {
        case.features[(state, feature % 2)] * if feature == 2 { 2.0 } else { 1.0 }
    })
    .unwrap();
    let point = |features| case.prediction().analyze(Some(features)).unwrap().emphasis.fixed_point.unwrap();
    let (plain, dependent) = (point(&case.features()).weights.unwrap(), point(&twice));
    assert_close(
        dependent.weights.as_ref().unwrap(),
        &[plain[0] / 5.0, plain[1], 2.0 * plain[0] / 5.0],
        1e-9,
    );
    assert!(dependent.rank == 2 && !dependent.stable && dependent.least_real_part > 0.0);
}

/// A constant is the sum of the groups' indicators, so adding it changes no fit, and the weights avoid that sum.
#[test]
fn a_constant_beside_groups_changes_no_fit() {
    for seed in 0..200 {
        let case = small(seed);
        let member =
            |state: usize, group: usize| f64::from(group == 3 || (state + seed as usize) % 3 == group);
        let [groups, with_constant] = [3, 4].map(|count| {
            let features = Features::from_fn(5, count, member).unwrap();
            let point = case.prediction().analyze(Some(&features)).unwrap().emphasis.fixed_point.unwrap();
            let weights = point.weights.unwrap();
            (features.values(&weights), weights, point.rank)
        });
        assert_close(&groups.0, &with_constant.0, 1e-8);
        assert_close(&[with_constant.1[..3].iter().sum()], &with_constant.1[3..], 1e-8);
        assert_eq!((groups.2, with_constant.2), (3, 3));
    }
}

#[test]
fn sampled_learners_reach_their_fixed_points_under_a_varying_discount() {
    for seed in [2, 5] {
        let (case, algorithms) = (
            small(seed),
            [
                Algorithm::Td,
                Algorithm::TrueOnlineTd,
                Algorithm::EmphaticTd,
                Algorithm::Lstd,
                Algorithm::EmphaticLstd,
            ],
        );
        let (features, mut learners) = (
            case.features(),
            algorithms.map(|algorithm| Learner::new(algorithm, vec![0.0; 2], 1e-4).unwrap()),
        );
        let (curve, analysis) = (
            case.prediction().learn(&features, &mut learners, 600_000, 10, seed).unwrap(),
            case.prediction().analyze(Some(&features)).unwrap(),
        );
        assert_eq!((curve.len(), curve[10].step), (11, 600_000));
        for learner in learners {
            let weighting =
                if learner.algorithm().is_emphatic() { &analysis.emphasis } else { &analysis.stationary };
            assert_close(
                &learner.weights(),
                weighting.fixed_point.as_ref().unwrap().weights.as_ref().unwrap(),
                0.03,
            );
        }
    }
}

/// True online TD(λ) is defined by its equality with redoing every update towards the λ-return so far.
#[test]
fn true_online_td_equals_its_forward_view() {
    let (mut random, alpha) = (generator(1), 0.2);
    let features = Features::from_fn(13, 3, |_, _| random.random_range(-1.0..1.0)).unwrap();
    let draws: Vec<(f64, f64, f64)> = (0..12)
        .map(|_| (random.random(), pick(&mut random, &[0.0, 0.6, 1.0, 1.0]), random.random()))
        .collect();
    let (mut learner, mut history) =
        (Learner::new(Algorithm::TrueOnlineTd, vec![0.5; 3], alpha).unwrap(), vec![vec![0.5; 3]]);
    for (now, &(reward, gamma, lambda)) in draws.iter().enumerate() {
        learner.update(Step {
            features: features.of(now),
            next_features: features.of(now + 1),
            reward,
            gamma,
            lambda,
            ratio: 1.0,
            interest: 1.0,
        });
        let mut weights = vec![0.5; 3];
        for t in 0..=now {
            let bootstrap = |k: usize| features.values(&history[k])[k + 1];
            let target = (t..=now).rfold(bootstrap(now), |later, k| {
                draws[k].0 + draws[k].1 * ((1.0 - draws[k].2) * bootstrap(k) + draws[k].2 * later)
            });
            let error = target - features.values(&weights)[t];
            features.of(t).iter().for_each(|(feature, x)| weights[feature] += alpha * error * x);
        }
        assert_close(&learner.weights(), &weights, 1e-12);
        history.push(weights);
    }
}
