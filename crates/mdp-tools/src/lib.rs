//! The `mdp` command, and the readers and writers behind it.
//!
//! [`Model::read`] turns a file into dynamics with labels, from which tasks for [`horizon`] and [`discount`]
//! are made:
//!
//! ```
//! use mdp_tools::{Model, ReadOptions};
//!
//! let shop = Model::read("example:inventory:capacity=20", &ReadOptions::default())?;
//! let best = mdp_tools::discount::solve(&shop.task(None, Some(0.95))?)?;
//! let order = best.action(shop.state("0")?).map(|action| shop.actions.get(action));
//! println!("with nothing in stock, order {}", order.unwrap());
//! # Ok::<(), mdp_tools::Error>(())
//! ```

#[doc(hidden)]
pub mod cli;
mod error;
pub mod examples;
mod features;
mod log;
mod model;
mod npz;
#[doc(hidden)]
pub mod papers;
mod per_state;
mod policy;
mod report;
mod source;
mod table;
mod tasks;
mod timeline;
mod write;

pub use error::{Error, MAX_FAULTS, Result};
pub use log::{CountedLog, DeadEnds, LearnedModel, Log, LogOptions};
pub use mdp_discount as discount;
pub use mdp_horizon as horizon;
pub use model::{Columns, Model, ReadOptions};
pub use policy::PolicySource;
pub use tasks::{Defaults, TaskFile};
pub use timeline::Timeline;
pub use write::{ModelFormat, Written};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
