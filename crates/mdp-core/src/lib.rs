//! The vocabulary of finite Markov decision processes, and the kernel that the solvers share.
//!
//! The dynamics are one thing and the task is another. [`Dynamics`] say where actions lead: Pr(s, a, s′). A
//! [`Task`] lays a reward r(s, a, s′), a discount γ(s, a, s′) and an interest i(s) over them, and many tasks
//! share one copy. States and actions are indices; [`Labels`] name them.
//!
//! ```
//! use mdp_core::{Dynamics, Policy, Task};
//!
//! const WORK: usize = 0;
//! const REPAIR: usize = 1;
//! let machine = Dynamics::from_outcomes([
//!     (0, WORK, 0, 0.9),
//!     (0, WORK, 1, 0.1),
//!     (1, WORK, 1, 1.0),
//!     (1, REPAIR, 0, 1.0),
//! ])?;
//! let profit = Task::new(&machine)
//!     .reward(|t| if t.action == REPAIR { -3.0 } else { [1.0, 0.2][t.state] })
//!     .with_discount(0.95)
//!     .build()?;
//! let careful = Policy::deterministic(&machine, |state| [WORK, REPAIR][state])?;
//! assert_eq!((profit.largest_reward(), careful.action(1)), (3.0, Some(REPAIR)));
//! # Ok::<(), mdp_core::Error>(())
//! ```
//!
//! Constructors and serde both check their input, so a value of these types is valid. To compute with them, use
//! `mdp-horizon` or `mdp-discount`, which re-export everything here.

mod action_values;
mod actions;
mod construct;
mod counts;
mod discount;
mod distribution;
mod draft;
mod dynamics;
#[doc(hidden)]
pub mod engine;
mod error;
mod estimator;
mod exogenous;
mod labels;
mod policy;
mod sampling;
mod settings;
mod signal;
mod task;
mod transfer;
mod values;

pub use action_values::ActionValues;
pub use actions::{ActionSets, MAX_INDEX};
pub use construct::DraftWriter;
pub use counts::{Counts, Experience};
pub use discount::Discount;
pub use distribution::{Distribution, MASS_TOLERANCE};
pub use draft::{Draft, RowOrder};
pub use dynamics::{Dynamics, Outcomes, Transition};
pub use error::{Error, Fault, Place, Result};
pub use estimator::{Estimator, Learned, Support};
pub use labels::{Label, Labels};
pub use policy::{Policy, Schedule};
pub use sampling::Sampler;
pub use settings::{Progress, Sense, Tolerance, Watch};
pub use signal::Signal;
pub use sprs;
pub use task::{Task, TaskBuilder};
pub use values::{Bounded, Values};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
