//! Which actions each state has.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Fault, Result};

/// The most states, and the most state-action pairs, that a model may have.
pub const MAX_INDEX: usize = 2_000_000_000;

/// The actions of every state, in the order listed. A state without actions is *terminal*.
///
/// The available state-action *pairs* are numbered state by state. An action's *position* is its place among
/// its state's actions. Clones share their memory.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Lists")]
pub struct ActionSets(Arc<Lists>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Lists {
    first_pair: Vec<u32>,
    action: Vec<u32>,
}

impl TryFrom<Lists> for ActionSets {
    type Error = Error;

    fn try_from(lists: Lists) -> Result<Self> {
        Self::new(lists.first_pair, lists.action)
    }
}

impl PartialEq for ActionSets {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl ActionSets {
    /// State `s` has the actions `action[first_pair[s]..first_pair[s + 1]]`, which must be distinct.
    pub fn new(first_pair: Vec<u32>, action: Vec<u32>) -> Result<Self> {
        if first_pair.len() < 2 {
            return Err(Error::NoStates);
        }
        Error::unless_within("states", first_pair.len() - 1, MAX_INDEX)?;
        Error::unless_within("state-action pairs", action.len(), MAX_INDEX)?;
        if first_pair[0] != 0
            || !first_pair.is_sorted()
            || first_pair[first_pair.len() - 1] as usize != action.len()
        {
            return Err(Error::Malformed("the states' offsets must ascend from 0 to the number of pairs"));
        }
        for (state, ends) in first_pair.windows(2).enumerate() {
            let listed = &action[ends[0] as usize..ends[1] as usize];
            if !listed.is_sorted_by(|a, b| a < b) {
                let mut sorted = listed.to_vec();
                sorted.sort_unstable();
                if let Some(twice) = sorted.windows(2).find(|two| two[0] == two[1]) {
                    return Err(Fault::RepeatedAction.at_pair(state, twice[0] as usize));
                }
            }
        }
        Ok(Self(Arc::new(Lists { first_pair, action })))
    }

    /// The number of states.
    #[inline]
    pub fn state_count(&self) -> usize {
        self.0.first_pair.len() - 1
    }

    /// The number of available state-action pairs.
    #[inline]
    pub fn pair_count(&self) -> usize {
        self.0.action.len()
    }

    /// The pairs of a state.
    #[inline]
    pub fn pairs(&self, state: usize) -> Range<usize> {
        self.0.first_pair[state] as usize..self.0.first_pair[state + 1] as usize
    }

    /// The action of a pair.
    #[inline]
    pub fn action(&self, pair: usize) -> usize {
        self.0.action[pair] as usize
    }

    /// The state of a pair, by binary search.
    pub fn state(&self, pair: usize) -> usize {
        self.0.first_pair.partition_point(|&first| first as usize <= pair) - 1
    }

    /// The pair of a state and an action, if the state has that action.
    pub fn find(&self, state: usize, action: usize) -> Option<usize> {
        let pairs = self.pairs(state);
        let listed = &self.0.action[pairs.clone()];
        let action = u32::try_from(action).ok()?;
        // Actions are usually listed in order, and a hit is right even where they are not.
        let position =
            listed.binary_search(&action).ok().or_else(|| listed.iter().position(|&a| a == action))?;
        Some(pairs.start + position)
    }

    /// Whether a state has no actions. Its value is 0, and γ is 0 on entering it.
    #[inline]
    pub fn is_terminal(&self, state: usize) -> bool {
        self.pairs(state).is_empty()
    }

    /// The states without actions.
    pub fn terminal_states(&self) -> impl Iterator<Item = usize> {
        (0..self.state_count()).filter(|&state| self.is_terminal(state))
    }

    #[inline]
    pub(crate) fn first_pair(&self) -> &[u32] {
        &self.0.first_pair
    }
}
