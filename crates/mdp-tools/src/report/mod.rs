//! A report: one HTML page that needs no network and runs no script. Its size does not grow with the model's.

mod chart;
mod grid;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use mdp_core::Policy;

pub(crate) use self::chart::{Chart, Mark};
use self::grid::Grid;
use crate::Model;
use crate::cli::summary::estimated;
use crate::error::shown;

/// The most bars in one list.
pub(crate) const MOST_BARS: usize = 16;

/// Colours that stay apart for readers with any common colour blindness (Okabe and Ito).
const COLOURS: [&str; 7] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333"];

#[derive(Default)]
pub(crate) struct Page {
    subject: String,
    figures: Vec<Markup>,
}

impl Page {
    pub(crate) fn about(&mut self, subject: &str) -> &mut Self {
        self.subject = shown(subject);
        self
    }

    fn figure(&mut self, title: &str, body: Markup) {
        self.figures.push(html! { figure { figcaption { (title) } (body) } });
    }

    pub(crate) fn chart(&mut self, title: &str, chart: Chart) {
        self.figure(title, chart.draw(title));
    }

    /// Labelled bars from a common zero.
    pub(crate) fn bars(&mut self, title: &str, bars: impl IntoIterator<Item = (String, f64)>) {
        let bars: Vec<(String, f64)> = bars.into_iter().take(MOST_BARS).collect();
        let finite = bars.iter().map(|bar| bar.1).filter(|value| value.is_finite());
        let (low, high) = finite.fold((0.0, 0.0), |(low, high), value| (value.min(low), value.max(high)));
        let place = |value: f64| {
            100.0 * (value.clamp(low, high) / 2.0 - low / 2.0)
                / (high / 2.0 - low / 2.0).max(f64::MIN_POSITIVE)
        };
        let style = |value: f64| {
            let (from, to) = (place(value.min(0.0)), place(value.max(0.0)));
            format!(
                "margin-left:{from:.1}%;width:{:.1}%;background:{}",
                to - from,
                COLOURS[usize::from(value < 0.0)]
            )
        };
        let body = html! {
            table { @for (label, value) in &bars { tr { td { (label) } td.number { (if value.fract() == 0.0 && value.abs() < 1e10 { value.to_string() } else { estimated(*value) }) } td.bar { i style=(style(*value)) {} } } } }
        };
        self.figure(title, body);
    }

    /// One number for each state: on a grid with the policy as arrows if the labels are coordinates, and else sorted.
    pub(crate) fn states(&mut self, title: &str, model: &Model, values: &[f64], policy: Option<&Policy>) {
        if let Some(grid) = Grid::of(&model.states) {
            return self.figure(title, grid.draw(title, model, values, policy));
        }
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
        let bar = |&state: &usize| {
            let action = policy
                .and_then(|policy| policy.action(state))
                .map(|action| format!(" → {}", shown(model.actions.get(action))));
            (shown(model.states.get(state)) + &action.unwrap_or_default(), values[state])
        };
        if order.len() <= MOST_BARS {
            return self.bars(title, order.iter().map(bar));
        }
        let ranked = order.iter().enumerate().map(|(rank, &state)| ((rank + 1) as f64, values[state]));
        self.chart(title, Chart::new("states, from highest to lowest", "", Mark::Line).series("", ranked));
        let ends = order[..MOST_BARS / 2].iter().chain(&order[order.len() - MOST_BARS / 2..]);
        self.bars(&format!("{title}: the highest and the lowest"), ends.map(bar));
    }

    /// In how many states a policy takes each action.
    pub(crate) fn actions(&mut self, model: &Model, policy: &Policy) {
        let mut uses: Vec<(usize, f64)> = (0..model.actions.len()).map(|action| (action, 0.0)).collect();
        (0..model.states.len())
            .filter_map(|state| policy.action(state))
            .for_each(|action| uses[action].1 += 1.0);
        uses.sort_by(|a, b| b.1.total_cmp(&a.1));
        let used = uses
            .into_iter()
            .filter(|used| used.1 > 0.0)
            .map(|(action, states)| (shown(model.actions.get(action)), states));
        self.bars("States that take each action", used);
    }

    /// The page, which opens with the first line of the command's summary and ends with all of it.
    pub(crate) fn finish(&self, summary: &str) -> String {
        // A word joiner keeps an exponent on the line of its number.
        let headline = summary.lines().next().unwrap_or_default().replace("e-", "e-\u{2060}");
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "mdp: " (self.subject) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header { p { (self.subject) } h1 { (headline) } }
                    main { @for figure in &self.figures { (figure) } }
                    footer { h2 { "Summary" } pre { (summary.chars().take(100_000).collect::<String>()) } }
                }
            }
        };
        page.into_string()
    }
}
