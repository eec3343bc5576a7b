//! The product of a controlled model with a chain that no action affects.

use crate::{DraftWriter, Dynamics, Error, MAX_INDEX, Result};

impl Dynamics {
    /// Joins controlled dynamics to an exogenous chain of regimes, such as an income or interest-rate process:
    /// Pr((x, z), a, (x′, z′)) = Pr_z(x, a, x′) · Q(z, z′).
    ///
    /// `controlled` has one model per regime, or a single one for all. The state (x, z) gets the index
    /// `x * regimes + z`, so a task recovers the parts by division and remainder.
    ///
    /// ```
    /// # use mdp_core::{Dynamics, Task};
    /// let regimes = Dynamics::from_fn(2, 1, |z, _| [(z, 0.9), (1 - z, 0.1)])?;
    /// let stock = Dynamics::from_fn(10, 10, |_, order| [(order, 1.0)])?;
    /// let both = Dynamics::with_exogenous(&[stock], &regimes)?;
    /// let task = Task::new(&both).discount(|t| [0.99, 0.9][t.state % 2]).build()?;
    /// assert_eq!(task.dynamics().state_count(), 20);
    /// # Ok::<(), mdp_core::Error>(())
    /// ```
    pub fn with_exogenous(controlled: &[Dynamics], chain: &Dynamics) -> Result<Self> {
        let regimes = chain.state_count();
        if (0..regimes).any(|regime| chain.actions().pairs(regime).len() != 1) {
            return Err(Error::Malformed("an exogenous chain has exactly one action in every state"));
        }
        if controlled.len() != 1 {
            Error::unless_length("the list of controlled models", controlled.len(), regimes)?;
        }
        let states = controlled[0].state_count();
        controlled
            .iter()
            .try_for_each(|model| Error::unless_length("a controlled model", model.state_count(), states))?;
        Error::unless_within("states", states.saturating_mul(regimes), MAX_INDEX)?;
        let mut writer = DraftWriter::default();
        for state in 0..states {
            for regime in 0..regimes {
                let model = &controlled[regime % controlled.len()];
                for pair in model.actions().pairs(state) {
                    let outcomes = model.transitions_of(state, pair).flat_map(|own| {
                        let switches = chain.transitions_of(regime, regime);
                        switches.map(move |switch| {
                            (own.next * regimes + switch.next, own.probability * switch.probability)
                        })
                    });
                    writer.pair(model.actions().action(pair), outcomes)?;
                }
                writer.end_state();
            }
        }
        writer.finish()?.build()
    }
}
