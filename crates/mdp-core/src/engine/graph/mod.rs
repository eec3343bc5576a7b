//! The graph of a Bellman operator, whose edges are the positive weights. Nothing here recurses.

mod attractor;
mod components;
mod ends;
mod predecessors;
mod steering;

pub use attractor::{can_reach, cannot_avoid, plainly_cannot_avoid, surely_reach};
pub use components::Groups;
pub use components::{closed_classes, components, components_among};
pub use ends::{EndComponents, end_components};
pub use predecessors::Predecessors;
pub use steering::steer;

/// The index of something that is absent.
pub const NONE: u32 = u32::MAX;
