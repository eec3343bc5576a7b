//! Tests across the crates and of the command line, in one binary so that they link once.

mod average;
mod bounds;
mod cli;
mod core;
mod horizon;
mod large;
mod models;
mod oracle;
mod undiscounted;
