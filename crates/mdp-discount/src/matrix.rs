//! A policy's matrix and rewards, for use elsewhere.

use mdp_core::engine::Bellman;
use mdp_core::{Policy, Result, Task};
use sprs::{CsMat, TriMat};

/// P_π,γ(s, s′) = Σ_a π(a | s) Pr(s, a, s′) γ(s, a, s′), in compressed rows.
pub fn discounted_matrix(task: &Task, policy: &Policy) -> Result<CsMat<f64>> {
    policy.check_fits(task.dynamics())?;
    Ok(to_sprs(&Bellman::of(task).under(policy)))
}

/// r_π(s) = Σ_a π(a | s) Σ_s′ Pr(s, a, s′) r(s, a, s′).
pub fn mean_rewards(task: &Task, policy: &Policy) -> Result<Vec<f64>> {
    policy.check_fits(task.dynamics())?;
    Ok(Bellman::of(task).under(policy).rewards().to_vec())
}

pub(crate) fn to_sprs(chain: &Bellman) -> CsMat<f64> {
    let mut triplets = TriMat::with_capacity((chain.state_count(), chain.state_count()), chain.entry_count());
    for state in 0..chain.state_count() {
        chain.successors(state).for_each(|(next, weight)| triplets.add_triplet(state, next, weight));
    }
    triplets.to_csr()
}
