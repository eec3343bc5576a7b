//! Tasks side by side, as the equations y = a + g ∘ v and v = b + W y in each lane.
//!
//! Where the discount depends only on the next state and the policy is shared, W is that policy's chain, g is the
//! discount and a is any reward that depends only on the next state. Otherwise W is the dynamics, with a factor
//! π(a | s) γ(s, a, s′) for each outcome, stored once for all the outcomes that have the same factors.

use mdp_core::engine::{Bellman, EntryFactors, Rows, WIDTH, Wide, sum};
use mdp_core::{Policy, Signal, Task};

pub(crate) struct Member {
    pub(super) index: usize,
    pub(super) largest_reward: f64,
    /// The error of b, beyond its share `slack`.
    pub(crate) reward_error: f64,
}

pub(crate) struct Batch<'a> {
    pub(crate) members: Vec<Member>,
    pub(crate) rows: Rows<'a>,
    /// The relative error of the weights and of b.
    pub(crate) slack: f64,
    pub(crate) class: Vec<u32>,
    pub(crate) table: Vec<Wide<f64>>,
    /// Each of these has one entry per state, or one for all.
    pub(crate) a: Vec<Wide<f64>>,
    pub(crate) b: Vec<Wide<f64>>,
    pub(crate) g: Vec<Wide<f64>>,
}

/// A state's entry in a list that may hold one for all.
#[inline(always)]
pub(crate) fn at<T>(list: &[T], state: usize) -> &T {
    &list[state.min(list.len() - 1)]
}

impl Batch<'_> {
    pub(crate) fn factors<'t, T>(&'t self, table: &'t [Wide<T>]) -> Option<EntryFactors<'t, T>> {
        (!self.class.is_empty()).then_some(EntryFactors { class: &self.class, table })
    }
}

/// The lanes' vectors, each with one number per state or one for all, interleaved.
fn interleaved(lanes: &[Signal]) -> Vec<Wide<f64>> {
    let lanes: [&[f64]; WIDTH] =
        std::array::from_fn(|lane| lanes.get(lane).map_or(&[0.0][..], Signal::values));
    (0..lanes.iter().map(|lane| lane.len()).max().unwrap_or(1))
        .map(|state| Wide::from_fn(|lane| *at(lanes[lane], state)))
        .collect()
}

#[derive(Default)]
struct Rewards {
    members: Vec<Member>,
    b: Vec<Signal>,
    slack: f64,
}

impl Rewards {
    /// Adds a task, with its mean rewards unless they are accounted for elsewhere.
    fn add(&mut self, index: usize, task: &Task, policy: Option<&Policy>) {
        let means = policy.map(|policy| Bellman::policy_rewards(task, policy));
        let (b, reward_error, slack) =
            means.map_or((0.0.into(), 0.0, 0.0), |(b, error, slack)| (Signal::per_state(b), error, slack));
        self.members.push(Member { index, largest_reward: task.largest_reward(), reward_error });
        self.b.push(b);
        self.slack = self.slack.max(slack);
    }
}

/// Tasks under one policy whose discounts depend only on the next state.
#[derive(Default)]
pub(super) struct Arrivals {
    rewards: Rewards,
    a: Vec<Signal>,
    g: Vec<Signal>,
}

impl Arrivals {
    pub(super) fn try_add(&mut self, index: usize, task: &Task, policy: &Policy) -> bool {
        let by_arrival = |signal: &Signal| matches!(signal, Signal::Constant(_) | Signal::PerNextState(_));
        if !by_arrival(task.discount().signal()) {
            return false;
        }
        // The shared chain has no entries for arriving at a terminal state.
        let folded = by_arrival(task.reward()) && !task.dynamics().has_terminal_states();
        self.rewards.add(index, task, (!folded).then_some(policy));
        self.a.push(if folded { task.reward().clone() } else { 0.0.into() });
        self.g.push(task.discount().signal().clone());
        true
    }

    pub(super) fn into_batch<'a>(self, chain: &'a Bellman) -> Option<Batch<'a>> {
        let Self { rewards: Rewards { members, b, slack }, a, g } = self;
        (members.len() > 1).then(|| {
            let (a, b, g) = (interleaved(&a), interleaved(&b), interleaved(&g));
            Batch {
                members,
                rows: chain.rows().view(),
                slack: slack.max(chain.slack()),
                class: Vec::new(),
                table: Vec::new(),
                a,
                b,
                g,
            }
        })
    }
}

/// Any tasks over the same dynamics.
#[derive(Default)]
pub(super) struct Classes {
    rewards: Rewards,
    class: Vec<u32>,
    table: Vec<Wide<f64>>,
}

impl Classes {
    /// Splits the classes by one more task's factors. The task itself need not be kept.
    pub(super) fn add(&mut self, index: usize, task: &Task, policy: &Policy) {
        let lane = self.rewards.members.len();
        self.rewards.add(index, task, Some(policy));
        self.class.resize(task.dynamics().outcome_count(), 0);
        let (old, mut known, mut last) =
            (std::mem::take(&mut self.table), foldhash::HashMap::default(), None);
        task.dynamics().transitions().for_each(|t| {
            let factor = policy.pair_probability(t.state, t.pair) * task.gamma(t);
            let key = (self.class[t.outcome], factor.to_bits());
            let new = || {
                let mut factors = old.get(key.0 as usize).copied().unwrap_or_default();
                factors.0[lane] = factor;
                self.table.push(factors);
                self.table.len() as u32 - 1
            };
            let class = last
                .filter(|&(same, _)| same == key)
                .map_or_else(|| *known.entry(key).or_insert_with(new), |(_, class)| class);
            (self.class[t.outcome], last) = (class, Some((key, class)));
        });
    }

    pub(super) fn into_batch<'a>(self, outcomes: &'a Rows) -> Option<Batch<'a>> {
        let Self { rewards: Rewards { members, b, slack }, class, table } = self;
        (members.len() > 1 && !class.is_empty()).then(|| {
            let (a, b, g) = (vec![Wide::default()], interleaved(&b), vec![Wide([1.0; WIDTH])]);
            Batch {
                members,
                rows: outcomes.view(),
                slack: slack + 2.0 * sum::ROUNDING,
                class,
                table,
                a,
                b,
                g,
            }
        })
    }
}
