//! Checking what a task file says against a model, and noting each fault with its line.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use mdp_core::{Labels, Signal};
use toml::Spanned;

use super::rule::{Rule, Tests};
use super::syntax::{self, Item, NumberOrName, Selection};
use super::{Interest, Resolved};
use crate::error::{Faults, listed, quoted, shown, suggestion};
use crate::{Error, Model, Result};

pub(super) struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    model: &'a Model,
    pub(super) faults: Faults,
    /// Whether each state is entered at all.
    entered: OnceLock<Vec<bool>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(path: &'a Path, text: &'a str, model: &'a Model) -> Self {
        Self { path, text, model, faults: Faults::default(), entered: OnceLock::new() }
    }

    pub(super) fn place(&self, span: Range<usize>) -> String {
        format!(
            "{}, line {}",
            self.path.display(),
            1 + memchr::memchr_iter(b'\n', &self.text.as_bytes()[..span.start.min(self.text.len())]).count()
        )
    }

    pub(super) fn fault(&mut self, span: Range<usize>, message: impl std::fmt::Display) {
        let place = (!self.faults.is_full()).then(|| self.place(span));
        self.faults.add(|| format!("{}: {message}", place.unwrap_or_default()));
    }

    /// The value, or nothing once its fault has been noted.
    fn checked<T>(&mut self, span: Range<usize>, value: Result<T>) -> Option<T> {
        value.map_err(|error| self.fault(span, error)).ok()
    }

    fn gamma(&mut self, gamma: Option<Spanned<f64>>) -> Option<f64> {
        gamma.and_then(|gamma| self.checked(gamma.span(), self.model.checked_gamma(*gamma.get_ref())))
    }

    fn number(
        &mut self,
        name: &str,
        number: Option<Spanned<f64>>,
        least: f64,
        most: f64,
        range: &str,
    ) -> Option<f64> {
        let (span, number) = number.map(|number| (number.span(), number.into_inner()))?;
        self.checked(
            span,
            Some(number)
                .filter(|number| (least..=most).contains(number))
                .ok_or_else(|| Error::input(format!("{name} is {number}, but must be {range}"))),
        )
    }

    fn lambda(&mut self, lambda: Option<Spanned<f64>>) -> Option<f64> {
        self.number("lambda", lambda, 0.0, 1.0, "in [0, 1]")
    }

    fn interest(&mut self, interest: Option<Spanned<f64>>) -> Option<f64> {
        self.number("interest", interest, 0.0, f64::MAX, "finite and not negative")
    }

    fn reward(&mut self, reward: Option<Spanned<NumberOrName>>) -> Option<Signal> {
        match reward.map(|reward| (reward.span(), reward.into_inner()))? {
            (span, NumberOrName::Number(number)) => self
                .number("reward", Some(Spanned::new(span, number)), f64::MIN, f64::MAX, "finite")
                .map(Signal::Constant),
            (span, NumberOrName::Name(name)) => self.checked(span, self.model.reward(Some(&name)).cloned()),
        }
    }

    fn beside(&self, name: &Path) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(name)
    }

    pub(super) fn task(&mut self, task: syntax::Task) -> Resolved {
        let interest = task.interest.and_then(|interest| match (interest.span(), interest.into_inner()) {
            (span, NumberOrName::Number(number)) => {
                self.interest(Some(Spanned::new(span, number))).map(Interest::Constant)
            }
            (_, NumberOrName::Name(name)) => Some(Interest::Table(self.beside(name.as_ref()))),
        });
        Resolved {
            gamma: self.gamma(task.gamma),
            reward: self.reward(task.reward),
            lambda: self.lambda(task.lambda),
            interest,
            policy: task
                .policy
                .map(|policy| if policy == Path::new("uniform") { policy } else { self.beside(&policy) }),
            rules: task.rule.into_iter().map(|rule| self.rule(rule.span(), rule.into_inner())).collect(),
        }
    }

    fn rule(&mut self, span: Range<usize>, rule: syntax::Rule) -> Rule {
        let (model, clean) = (self.model, self.faults.count());
        let action = |label: &str| {
            let unknown = || {
                format!(
                    "{} has no action {}{}; it has {}",
                    model.name,
                    quoted(label),
                    suggestion(label, model.actions.iter()),
                    listed(model.actions.iter())
                )
            };
            model.actions.find(label).map(|action| vec![action]).ok_or_else(|| Error::input(unknown()))
        };
        let tests = Tests {
            state: self.selection(rule.state, &model.states, |label| model.states_named(label)),
            action: self.selection(rule.action, &model.actions, action),
            next: self.selection(rule.next_state, &model.states, |label| model.states_named(label)),
            self_loop: rule.self_loop,
            terminated: rule.terminated,
        };
        let (gamma, lambda) =
            (self.gamma(rule.gamma).map(Signal::Constant), self.lambda(rule.lambda).map(Signal::Constant));
        let rule = Rule {
            tests,
            gamma,
            reward: self.reward(rule.reward),
            lambda,
            interest: self.interest(rule.interest),
        };
        if self.faults.count() > clean {
            return rule;
        }
        if rule.gamma.is_none() && rule.reward.is_none() && rule.lambda.is_none() && rule.interest.is_none() {
            self.fault(span, "the rule sets nothing; give it a gamma, reward, lambda or interest");
        } else if rule.interest.is_some() && !rule.tests.only_state() {
            self.fault(span, "interest belongs to a state, so a rule that sets it can test only `state`");
        } else if rule.interest.is_none() && !self.matches_any(&rule.tests) {
            self.fault(span, format_args!("the rule matches no transition of {}", model.name));
        }
        rule
    }

    fn matches_any(&self, tests: &Tests) -> bool {
        let possible = || self.model.dynamics.transitions().filter(|t| t.probability > 0.0);
        let Some(next) = tests.only_next() else { return possible().any(tests.compiled(self.model)) };
        let entered = self.entered.get_or_init(|| {
            let mut entered = vec![false; self.model.states.len()];
            possible().for_each(|t| entered[t.next] = true);
            entered
        });
        next.iter().any(|&state| entered[state])
    }

    fn selection(
        &mut self,
        selection: Option<Spanned<Selection>>,
        labels: &Labels,
        named: impl Fn(&str) -> Result<Vec<usize>>,
    ) -> Option<Vec<usize>> {
        let (span, Selection(items)) =
            selection.map(|selection| (selection.span(), selection.into_inner()))?;
        let mut indices = Vec::new();
        for item in items {
            if self.faults.is_full() {
                break;
            }
            let found = match item {
                Item::Label(label) if label.contains('*') && labels.find(&*label).is_none() => named(&label)
                    .map_err(|error| {
                        Error::input(format!(
                            "{error}; for a pattern, write {{ pattern = \"{}\" }}",
                            shown(&label)
                        ))
                    }),
                Item::Label(label) => named(&label),
                Item::Pattern(pattern) => {
                    let matcher = wildmatch::WildMatch::new(&pattern);
                    let matching: Vec<usize> = (0..labels.len())
                        .filter(|&index| matcher.matches(&labels.get(index).to_string()))
                        .collect();
                    Some(matching).filter(|matching| !matching.is_empty()).ok_or_else(|| {
                        Error::input(format!("the pattern {} matches no label", quoted(pattern)))
                    })
                }
            };
            indices.extend(self.checked(span.clone(), found).into_iter().flatten());
        }
        Some(indices)
    }
}
