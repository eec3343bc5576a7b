//! How much of a policy's path in a learned model rests on thin data.

use mdp_core::{Distribution, Task, Values};

use super::json::Object;

#[derive(Clone, Copy)]
pub(super) struct Thin {
    threshold: f64,
    /// The chance of ever taking a thin pair.
    mass: f64,
    /// The share of the steps that do, if the steps are finite in number.
    share: Option<f64>,
}

impl Thin {
    /// `counts` has how often each pair was seen, and `evaluate` gives the policy's values in any task.
    pub(super) fn of(
        task: &Task,
        counts: &[f64],
        threshold: f64,
        start: Option<&Distribution>,
        evaluate: impl Fn(&Task) -> mdp_core::Result<Values>,
    ) -> mdp_core::Result<Self> {
        let live: Vec<usize> = (0..task.dynamics().state_count())
            .filter(|&state| !task.dynamics().actions().is_terminal(state))
            .collect();
        let start =
            start.cloned().map_or_else(|| Distribution::over(task.dynamics().state_count(), &live), Ok)?;
        let is_thin = |pair: usize| counts[pair] < threshold;
        let expected = |task: Task| Ok::<_, mdp_core::Error>(evaluate(&task)?.expected(&start)?.value);
        let (thin_steps, steps) = (
            expected(task.edit().reward(|t| is_thin(t.pair).into()).build()?)?,
            expected(task.edit().with_reward(1.0).build()?)?,
        );
        Ok(Self {
            threshold,
            mass: expected(task.taking(is_thin)?)?.clamp(0.0, 1.0),
            share: steps.is_normal().then(|| (thin_steps / steps).clamp(0.0, 1.0)),
        })
    }

    pub(super) fn json<'a>(self) -> Object<'a> {
        Object::new()
            .with("threshold", self.threshold)
            .with("mass", self.mass)
            .with("share_of_steps", self.share)
    }

    pub(super) fn summary(self) -> String {
        let share =
            self.share.map_or_else(String::new, |share| format!(", and {} of its steps do", percent(share)));
        let advice =
            if self.mass > 0.05 { "; `mdp improve` finds a policy that can be believed" } else { "" };
        format!(
            "Thin data: this policy has a {} chance of taking a pair seen fewer than {} times{share}.\nThe values are predictions of a learned model, and the error bound is only that of the arithmetic{advice}.\n\n",
            percent(self.mass),
            self.threshold
        )
    }
}

/// A probability as a percentage that shows 0 or 100 only if it is that.
pub(super) fn percent(probability: f64) -> String {
    match probability {
        1e-12..0.0005 => "<0.1%".into(),
        0.9995..0.999999999 => ">99.9%".into(),
        _ => format!("{:.1}%", 100.0 * probability).replace(".0%", "%"),
    }
}
