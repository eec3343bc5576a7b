//! What a policy earns when the discount γ(s, a, s′) belongs to each transition, and the policy that earns most.
//!
//! With P_π,γ(s, s′) = Σ_a π(a | s) Pr(s, a, s′) γ(s, a, s′), a policy's values solve v = r_π + P_π,γ v. Every
//! answer carries a proven error bound, rounding included; where none can be proved, or the answer does not
//! exist, there is an error instead. γ = 1 is an ordinary case, and values may then be infinite.
//!
//! ```
//! use mdp_discount::{Dynamics, Task};
//!
//! const LEFT: usize = 0;
//! const RIGHT: usize = 1;
//! // Three states in a row. Stepping off the right end finishes an episode and starts the next.
//! let chain = Dynamics::from_fn(3, 2, |s, a| [(if a == LEFT { s.saturating_sub(1) } else { (s + 1) % 3 }, 1.0)])?;
//! let episodic = Task::new(&chain)
//!     .with_reward(-1.0)
//!     .discount(|t| if (t.state, t.action) == (2, RIGHT) { 0.0 } else { 1.0 })
//!     .build()?;
//!
//! let best = mdp_discount::solve(&episodic)?;
//! assert_eq!((best.values(), best.action(0)), (&[-3.0, -2.0, -1.0][..], Some(RIGHT)));
//! assert!(best.error_bound() < 1e-12);
//! # Ok::<(), mdp_discount::Error>(())
//! ```
//!
//! [`Solver`] has the settings, and the other objectives: reaching a target, reward until a target, and reward
//! per step.

mod anchor;
mod answers;
mod average;
mod certificate;
mod component;
mod convert;
mod elimination;
mod epsilon;
mod gain;
mod growth;
mod horde;
mod matrix;
mod options;
mod prediction;
mod quotient;
mod radius;
mod reduction;
mod search;
mod settled;
mod solver;
mod structure;
mod targets;
mod topological;
mod total;

pub use answers::{Evaluation, Solution};
pub use average::Average;
pub use convert::{StateBased, to_constant, to_state_based};
pub use epsilon::{EPSILON_RESOLUTION, EpsilonRange};
pub use matrix::{discounted_matrix, mean_rewards};
pub use mdp_core::*;
pub use options::{MarkovOption, OptionModel, OptionOutcome, Primitives, with_options};
pub use prediction::{
    Algorithm, Analysis, Checkpoint, Contraction, Features, FixedPoint, LambdaOperator, Learner,
    MAX_DENSE_STATES, MAX_FEATURES, Prediction, Step, Violations, Weighting, Weights,
};
pub use solver::{Method, Objective, Solver, evaluate, solve};
pub use structure::Structure;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
