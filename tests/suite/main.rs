//! Tests across the crates and of the command line, in one binary so that they link once.

mod average;
mod bounds;
mod cli;
mod core;
mod fuzz;
mod horizon;
mod large;
mod logs;
mod models;
mod options;
mod oracle;
mod prediction;
mod risk;
mod tasks;
mod undiscounted;
