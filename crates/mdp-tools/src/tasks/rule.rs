//! Rules, matched to a model's indices, and the signals that they make.

use mdp_core::{Signal, Transition};

use crate::Model;

/// Which transitions a rule applies to.
#[derive(Debug)]
pub(super) struct Tests {
    pub(super) state: Option<Vec<usize>>,
    pub(super) action: Option<Vec<usize>>,
    pub(super) next: Option<Vec<usize>>,
    pub(super) self_loop: Option<bool>,
    pub(super) terminated: Option<bool>,
}

#[derive(Debug)]
pub(super) struct Rule {
    pub(super) tests: Tests,
    pub(super) gamma: Option<Signal>,
    pub(super) reward: Option<Signal>,
    pub(super) lambda: Option<Signal>,
    pub(super) interest: Option<f64>,
}

impl Tests {
    /// The list of next states, if that is all that is tested.
    pub(super) fn only_next(&self) -> Option<&[usize]> {
        self.next.as_deref().filter(|_| {
            self.state.is_none()
                && self.action.is_none()
                && self.self_loop.is_none()
                && self.terminated.is_none()
        })
    }

    pub(super) fn only_state(&self) -> bool {
        self.next.is_none() && self.action.is_none() && self.self_loop.is_none() && self.terminated.is_none()
    }

    /// The tests as a function that takes constant time.
    pub(super) fn compiled<'a>(&'a self, model: &'a Model) -> impl Fn(Transition) -> bool + 'a {
        let marks = |list: &Option<Vec<usize>>, count: usize| {
            list.as_ref().map(|list| {
                let mut marks = vec![false; count];
                list.iter().for_each(|&index| marks[index] = true);
                marks
            })
        };
        let lists = [
            marks(&self.state, model.states.len()),
            marks(&self.action, model.actions.len()),
            marks(&self.next, model.states.len()),
        ];
        move |t| {
            lists
                .iter()
                .zip([t.state, t.action, t.next])
                .all(|(marks, index)| marks.as_ref().is_none_or(|marks| marks[index]))
                && self.self_loop.is_none_or(|wanted| wanted == (t.state == t.next))
                && self.terminated.is_none_or(|wanted| wanted == model.ends(t))
        }
    }
}

/// `base`, overridden by each rule that sets `field`; a later rule wins.
pub(super) fn apply(
    model: &Model,
    base: Signal,
    rules: &[Rule],
    field: fn(&Rule) -> &Option<Signal>,
) -> Signal {
    let setting: Vec<(&Tests, &Signal)> =
        rules.iter().filter_map(|rule| Some((&rule.tests, field(rule).as_ref()?))).collect();
    if setting.is_empty() {
        return base;
    }
    // A signal that depends only on the next state takes one number per state, and lets tasks share a chain.
    let by_arrival = setting.iter().map(|(tests, value)| {
        if let Signal::Constant(value) = value { Some((tests.only_next()?, *value)) } else { None }
    });
    if let (Signal::Constant(base), Some(rules)) = (&base, by_arrival.collect::<Option<Vec<_>>>()) {
        let mut values = vec![*base; model.states.len()];
        rules.iter().for_each(|(states, value)| states.iter().for_each(|&state| values[state] = *value));
        return Signal::per_next_state(values);
    }
    let compiled: Vec<_> =
        setting.iter().rev().map(|(tests, value)| (tests.compiled(model), *value)).collect();
    Signal::from_fn(&model.dynamics, |t| {
        compiled.iter().find(|(holds, _)| holds(t)).map_or(&base, |(_, value)| value).at(t)
    })
}
