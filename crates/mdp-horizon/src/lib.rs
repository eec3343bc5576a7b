//! What a policy earns in H steps, and the plan that earns the most.
//!
//! For a Markov policy π_0 … π_{H−1} and a start distribution μ, the occupancies are d_0 = μ and
//! d_{t+1}(s′) = Σ d_t(s) π_t(a | s) Pr(s, a, s′), and the return is J_H = Σ_{t<H} Σ d_t(s) π_t(a | s) r(s, a).
//! Nothing is discounted unless the task has a discount, and nothing is earned at time H unless
//! [`Horizon::final_values`] says so.
//!
//! ```
//! use mdp_horizon::{Distribution, Dynamics, Horizon, Task};
//!
//! const CASH: usize = 0;
//! const INVEST: usize = 1;
//! let dynamics = Dynamics::from_outcomes([(0, CASH, 0, 1.0), (0, INVEST, 1, 1.0), (1, CASH, 1, 1.0)])?;
//! let task = Task::new(&dynamics).reward(|t| if t.action == CASH { [1.0, 1.75][t.state] } else { 0.0 }).build()?;
//!
//! let three_steps = Horizon::new(&task, 3);
//! let plan = three_steps.plan()?;
//! assert_eq!((plan.value(0), plan.action(0, 0), plan.action(2, 0)), (3.5, Some(INVEST), Some(CASH)));
//!
//! let forward = three_steps.rollout(plan.schedule(), &Distribution::point(2, 0)?, |_| ())?;
//! assert_eq!(forward.value, 3.5);
//! # Ok::<(), mdp_horizon::Error>(())
//! ```

mod answers;
mod compare;
mod horizon;
mod induction;
mod logs;
mod mpc;
mod risk;
mod rollout;
mod sample;

pub use answers::{Evaluation, Keep, Plan};
pub use compare::{Comparison, PairGap};
pub use horizon::{Horizon, MAX_STEPS, MAX_TABLE};
pub use logs::{
    Audit, AuditReport, Caution, Episodes, Estimate, ImportanceEstimates, Improvement, Improver,
    NoImportance, NoInterval, THIN,
};
pub use mdp_core::*;
pub use mpc::{Controller, Decision};
pub use risk::ReturnDistribution;
pub use rollout::Occupancy;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
