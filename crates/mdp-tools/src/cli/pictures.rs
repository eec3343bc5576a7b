//! What each command draws on its report.

use mdp_core::{Bounded, Distribution, Schedule};
use mdp_discount::{Analysis, Prediction};
use mdp_horizon::{Comparison, Horizon, Occupancy, ReturnDistribution, THIN};

use super::answer::Answer;
use crate::Model;
use crate::error::shown;
use crate::report::{Chart, MOST_BARS, Mark, Page};

/// The indices of the greatest few of some numbers, greatest first.
fn greatest(numbers: &[f64], count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..numbers.len()).collect();
    order.sort_by(|&a, &b| numbers[b].total_cmp(&numbers[a]));
    order.truncate(count);
    order
}

fn pair_name(model: &Model, state: usize, action: Option<usize>) -> String {
    format!(
        "{} → {}",
        shown(model.states.get(state)),
        action.map_or_else(|| "(others)".into(), |action| shown(model.actions.get(action)))
    )
}

pub(super) fn answer(page: &mut Page, model: &Model, task: Option<&str>, answer: &Answer) {
    let Some(states) = &answer.states else { return };
    let title = task.map_or_else(|| "Values".into(), |task| format!("Values of {}", shown(task)));
    page.about(&model.name).states(&title, model, states.values.values(), states.policy.as_ref());
    if let Some(policy) = states.policy.as_ref().filter(|_| task.is_none()) {
        page.actions(model, policy);
    }
}

pub(super) fn tasks(page: &mut Page, names: &[String], answers: &[Answer]) {
    let headline = |answer: &Answer| answer.expected.map_or(answer.range.1, |Bounded { value, .. }| value);
    let title = if answers[0].expected.is_some() {
        "The tasks that earn most from the start"
    } else {
        "The tasks with the greatest values"
    };
    let numbers: Vec<f64> = answers.iter().map(headline).collect();
    page.bars(
        title,
        greatest(&numbers, MOST_BARS).into_iter().map(|task| (shown(&names[task]), numbers[task])),
    );
}

/// `visits` is the sum of the occupancies, from which a second pass knows which states to follow.
pub(super) fn occupancy(
    page: &mut Page,
    model: &Model,
    (horizon, steps): (&Horizon, usize),
    policy: &Schedule,
    start: &Distribution,
    visits: &[f64],
) -> mdp_core::Result<()> {
    let followed: Vec<usize> = greatest(visits, 6).into_iter().filter(|&state| visits[state] > 0.0).collect();
    let mut series = vec![Vec::new(); followed.len() + 1];
    horizon.rollout(policy, start, |Occupancy { stage, states, terminated, .. }| {
        let shares = followed.iter().map(|&state| states[state]).chain([terminated]);
        series
            .iter_mut()
            .zip(shares)
            .filter(|_| stage % steps.div_ceil(1000) == 0)
            .for_each(|(points, share)| points.push((stage as f64, share)));
    })?;
    let ended = series.pop().filter(|points| points.iter().any(|point| point.1 > 0.0));
    let named = followed
        .iter()
        .map(|&state| shown(model.states.get(state)))
        .zip(series)
        .chain(ended.map(|points| ("terminated".into(), points)));
    let chart = named.fold(Chart::new("t", "probability", Mark::Line), |chart, (name, points)| {
        chart.series(&name, points)
    });
    page.about(&model.name).chart("Occupancy of the most visited states", chart);
    page.states("Expected visits", model, visits, None);
    Ok(())
}

pub(super) fn returns(page: &mut Page, distribution: &ReturnDistribution) {
    let atoms = distribution.atoms().iter().copied();
    page.chart(
        "Distribution of the return",
        Chart::new("return", "probability", Mark::Stems).series("", atoms),
    );
}

/// `seen` has how often each pair of a learned model was seen.
pub(super) fn thinness(page: &mut Page, model: &Model, seen: &[f64]) {
    let (actions, order) = (model.dynamics.actions(), greatest(seen, seen.len()));
    let ranked = order
        .iter()
        .enumerate()
        .filter(|(_, pair)| seen[**pair] > 0.0)
        .map(|(rank, &pair)| ((rank + 1) as f64, seen[pair]));
    let chart =
        Chart::new("pairs, from most seen to least", "times seen", Mark::Line).logarithmic(false, true);
    let chart =
        chart.series("pairs", ranked).series("thin below this", [(1.0, THIN), (seen.len() as f64, THIN)]);
    page.about(&model.name).chart("How often each pair was seen", chart);
    let thin_share = |state| {
        actions.pairs(state).filter(|&pair| seen[pair] < THIN).count() as f64
            / actions.pairs(state).len().max(1) as f64
    };
    page.states(
        "Share of a state's actions that are thin",
        model,
        &(0..model.states.len()).map(thin_share).collect::<Vec<_>>(),
        None,
    );
    page.bars(
        "The pairs seen least",
        order
            .iter()
            .rev()
            .map(|&pair| (pair_name(model, actions.state(pair), Some(actions.action(pair))), seen[pair])),
    );
}

pub(super) fn comparison(page: &mut Page, catalog: &Model, found: &Comparison) {
    let pairs = found.gap_by_pair.iter().map(|pair| (pair_name(catalog, pair.state, pair.action), pair.gap));
    page.bars("The rows of the model that cost the most: true − learned", pairs);
    let stages = found.gap_by_stage.iter().enumerate().map(|(stage, &gap)| (stage as f64, gap));
    page.chart(
        "The gap, by the stage at which it arises",
        Chart::new("t", "true − learned", Mark::Stems).series("", stages),
    );
}

pub(super) fn weights(
    page: &mut Page,
    model: &Model,
    suffix: &str,
    analysis: &Analysis,
    prediction: &Prediction,
) {
    let [d, m] = [&analysis.stationary, &analysis.emphasis].map(|weighting| weighting.weights.values());
    let states = d.iter().copied().zip(m.iter().copied()).filter(|&(d, m)| d > 0.0 || m > 0.0);
    let chart = Chart::new("stationary weight d", "emphasis m", Mark::Dots)
        .logarithmic(true, true)
        .series("", states);
    page.about(&model.name).chart(&format!("Stationary against emphasis weights{suffix}"), chart);
    // A λ at which the factor cannot be found is a gap in the curve, and is counted under it.
    let factors = [0.0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99].map(|lambda| {
        let found = prediction.clone().lambda(lambda).analyze(None);
        (
            lambda,
            found.map_or([f64::NAN; 2], |found| {
                [found.stationary, found.emphasis].map(|weighting| weighting.contraction.factor)
            }),
        )
    });
    let curve = |index: usize| factors.map(|(lambda, factors)| (lambda, factors[index]));
    let chart = Chart::new("a constant λ", "s_D", Mark::Line)
        .series("stationary", curve(0))
        .series("emphasis", curve(1));
    page.chart(
        &format!("Contraction against λ{suffix}"),
        chart.series("contracts below this", [(0.0, 1.0), (1.0, 1.0)]),
    );
    page.states(&format!("Emphasis{suffix}"), model, m, None);
}
