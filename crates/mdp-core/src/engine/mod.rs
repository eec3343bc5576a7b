//! The machinery beneath the solver crates. It is not a stable interface, and users do not need it.

mod backup;
mod bellman;
mod diagonals;
pub mod graph;
mod kernel;
mod locality;
mod lowering;
mod mixing;
pub mod parallel;
mod repeats;
mod sliced;
pub mod sum;
mod wide;
mod writer;

pub use backup::{Backup, Change, Window, first_at_least};
pub use bellman::{Bellman, Signs};
pub use kernel::{Rows, Scalar, lanes, prefetch, vectorized};
pub use sliced::Sliced;
pub use wide::{EntryFactors, WIDTH, Wide};
pub use writer::Writer;
