//! `mdp check`.

use mdp_core::engine::sum;
use mdp_discount::Structure;

use super::args::Check;
use super::json::{Json, Object};
use super::session::{Phase, Session};
use super::summary::counted;
use crate::error::{listed, shown};
use crate::{Model, Result};

pub(super) fn run(session: &Session, args: &Check) -> Result<()> {
    let whole = session.read_model(&args.model)?;
    let model = whole.at_stage(Some(0))?;
    if !whole.changed_stages().is_empty() {
        session.note(&format!(
            "{} have rows of their own, and all are valid; this describes t = 0",
            counted(whole.changed_stages().len(), "stage")
        ));
    }
    args.model.reward.as_deref().map_or(Ok(()), |name| model.reward(Some(name)).map(drop))?;
    let task = model.task_of(0.0.into(), model.discount(args.model.gamma)?, &[])?;
    session.enter(Phase::Compute);
    let structure = Structure::of(&task)?;
    let terminal: Vec<usize> = model.dynamics.actions().terminal_states().collect();
    let gamma = sum::range(task.discount().signal().values());
    let report = Report {
        model: &model,
        structure: &structure,
        terminal: &terminal,
        gamma,
        has_discount: args.model.gamma.is_some() || model.columns.gamma.is_some(),
    };
    session.print(&model.ignored, || report.json(), || report.summary())
}

struct Report<'a> {
    model: &'a Model,
    structure: &'a Structure,
    terminal: &'a [usize],
    gamma: (f64, f64),
    has_discount: bool,
}

impl<'a> Report<'a> {
    fn rewards(&self) -> impl Iterator<Item = (&'a str, (f64, f64))> {
        self.model.columns.rewards.iter().map(|(name, reward)| {
            (if name.is_empty() { "reward" } else { name }, sum::range(reward.values()))
        })
    }

    fn json(&self) -> Object<'a> {
        let Self { model, structure, .. } = *self;
        let states = |states: &[usize]| Json::list(states.iter().map(|&state| model.states.get(state)));
        Object::new()
            .with("states", model.states.len())
            .with("actions", model.actions.len())
            .with("pairs", model.dynamics.pair_count())
            .with("transitions", model.dynamics.outcome_count())
            .with(
                "rewards",
                self.rewards().map(|(name, (low, high))| (name, Json::list([low, high]))).collect::<Object>(),
            )
            .with("gamma", self.has_discount.then(|| Json::list([self.gamma.0, self.gamma.1])))
            .with("sets", model.sets.iter().map(|(name, set)| (name, set.len())).collect::<Object>())
            .with("terminal", states(self.terminal))
            .with("components", structure.components)
            .with("closed_classes", Json::list(structure.closed_classes.iter().map(|class| states(class))))
            .with("never_terminating", states(&structure.never_terminating))
            .with(
                "end_components",
                Json::list(structure.end_components.iter().map(|component| states(component))),
            )
            .with("always_discounted", structure.is_always_discounted())
    }

    fn summary(&self) -> String {
        let Self { model, structure, .. } = *self;
        let names = |states: &[usize]| listed(states.iter().map(|&state| model.states.get(state)));
        let some = |states: &[usize]| {
            if states.is_empty() {
                "none".into()
            } else {
                format!("{}: {}", counted(states.len(), "state"), names(states))
            }
        };
        let span = |(low, high): (f64, f64)| {
            if low == high { low.to_string() } else { format!("from {low} to {high}") }
        };
        let sizes = [
            (model.states.len(), "state"),
            (model.dynamics.pair_count(), "state-action pair"),
            (model.dynamics.outcome_count(), "transition"),
        ];
        let mut lines = vec![format!(
            "{} is a valid model: {}\n",
            model.name,
            sizes.map(|(count, noun)| counted(count, noun)).join(", ")
        )];
        lines.push(format!("Actions: {}", listed(model.actions.iter())));
        let rewards: Vec<String> =
            self.rewards().map(|(name, range)| format!("{} {}", shown(name), span(range))).collect();
        lines.push(format!(
            "Rewards: {}",
            if rewards.is_empty() { "none".into() } else { rewards.join("; ") }
        ));
        lines.push(format!(
            "Discount: {}",
            if self.has_discount { span(self.gamma) } else { "none given, so taken as 1 below".into() }
        ));
        lines.extend((!model.sets.is_empty()).then(|| format!("Named sets: {}", listed(model.sets.keys()))));
        lines.push(format!("Terminal: {}", some(self.terminal)));
        lines.push(format!("Strongly connected components: {}", structure.components));
        lines.push(format!("Closed classes, which nothing leaves: {}", structure.closed_classes.len()));
        lines.extend(structure.closed_classes.iter().take(5).map(|class| format!("  {}", some(class))));
        lines.push(format!("Can never terminate: {}", some(&structure.never_terminating)));
        lines.push(match structure.end_components.first() {
            None if self.gamma.1 > 1.0 => "Every policy keeps meeting factors below 1; with others above 1, the spectral radius decides whether values exist.".into(),
            None => "Every policy is eventually discounted, so all values are finite.".into(),
            Some(first) => format!("Not every policy is eventually discounted: one can stay for ever among {}, so total rewards may be infinite.", names(first)),
        });
        lines.join("\n") + "\n"
    }
}
