//! A model from Storm's DRN format.
//!
//! States are numbers, and an action is its position within its state, since names repeat there. A step earns the
//! reward of the state that it leaves plus that of the action.

use std::path::Path;

use indexmap::IndexMap;
use mdp_core::{DraftWriter, MAX_INDEX, Signal};

use super::unchecked::Unchecked;
use super::{Columns, MAX_REWARDS, ReadOptions};
use crate::error::quoted;
use crate::table::cell;
use crate::{Error, Result, source};

pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Unchecked> {
    let mut parser = Parser::default();
    let last = source::lines(path, options.encoding, |number, line| {
        parser.line = number;
        parser.parse(line)
    })?;
    parser.finish(path).map_err(|fault| Error::at_line(path, last, fault))
}

#[derive(Default)]
struct Parser {
    line: usize,
    /// The header key whose value is on the next line.
    awaited: Option<String>,
    in_body: bool,
    reward_names: Vec<String>,
    placeholders: foldhash::HashMap<Vec<u8>, f64>,
    declared_states: Option<usize>,
    declared_choices: Option<usize>,
    writer: DraftWriter,
    states: usize,
    /// The actions of the current state so far.
    actions: usize,
    outcomes: Vec<(usize, f64)>,
    outcome_count: usize,
    state_rewards: Vec<f64>,
    rewards: Vec<Vec<f64>>,
    /// Each pair's first outcome and line.
    pair_lines: Vec<(usize, usize)>,
    sets: IndexMap<String, Vec<usize>>,
}

impl Parser {
    fn parse(&mut self, line: &[u8]) -> Result<(), String> {
        if line.starts_with(b"//") || (line.is_empty() && self.awaited.is_none()) {
            Ok(())
        } else if !self.in_body {
            self.header(source::decoded(line)?)
        } else if line[0].is_ascii_digit() {
            self.outcome(line)
        } else if let Some(rest) = line.strip_prefix(b"action ") {
            self.action(rest)
        } else if let Some(rest) = line.strip_prefix(b"state ") {
            self.state(source::decoded(rest)?)
        } else {
            Err(format!(
                "{} is not a state, an action or a transition",
                quoted(String::from_utf8_lossy(line))
            ))
        }
    }

    fn header(&mut self, line: &str) -> Result<(), String> {
        let awaited = self.awaited.take().filter(|_| !line.starts_with('@'));
        let (key, value) = match &awaited {
            Some(key) => (key.as_str(), line),
            None => line.split_once(':').map_or((line, ""), |(key, value)| (key.trim(), value.trim())),
        };
        let count =
            || {
                value.parse().ok().filter(|&count| count <= MAX_INDEX).ok_or_else(|| {
                    format!("{} is not a count within the limit of {MAX_INDEX}", quoted(value))
                })
            };
        match key {
            "@parameters" | "@reward_models" | "@nr_states" | "@nr_choices" if awaited.is_none() => {
                self.awaited = Some(key.into())
            }
            "@type" if !["MDP", "DTMC"].contains(&value) => {
                return Err(format!(
                    "the model type {} is not supported; only MDP and DTMC are",
                    quoted(value)
                ));
            }
            "@value_type" if !["double", "rational"].contains(&value) => {
                return Err(format!(
                    "{} values are not supported; only double and rational are",
                    quoted(value)
                ));
            }
            "@parameters" if !value.is_empty() => {
                return Err(format!(
                    "parametric models are not supported; give {} values before exporting",
                    quoted(value)
                ));
            }
            "@reward_models" => self.reward_names = value.split_whitespace().map(str::to_owned).collect(),
            "@nr_states" => self.declared_states = Some(count()?),
            "@nr_choices" => self.declared_choices = Some(count()?),
            "@model" => self.in_body = true,
            "@type" | "@value_type" | "@parameters" | "@placeholders" => {}
            _ if key.starts_with('$') => {
                _ = self.placeholders.insert(key.into(), self.number(value.as_bytes())?)
            }
            _ => return Err(format!("{} is not part of a DRN header", quoted(line))),
        }
        Ok(())
    }

    fn number(&self, text: &[u8]) -> Result<f64, String> {
        match text.trim_ascii() {
            name @ [b'$', ..] => self
                .placeholders
                .get(name)
                .copied()
                .ok_or_else(|| format!("{} is not a placeholder", quoted(String::from_utf8_lossy(name)))),
            [b'[', ..] => Err("interval models are not supported".into()),
            text => cell::number(text, &mut cell::Marks::default()),
        }
    }

    fn bracketed(&self, numbers: &[u8]) -> Result<Vec<f64>, String> {
        numbers
            .split(|&byte| byte == b',')
            .filter(|_| !numbers.is_empty())
            .map(|number| self.number(number))
            .collect()
    }

    fn state(&mut self, text: &str) -> Result<(), String> {
        self.end_state()?;
        let (id, rest) = text.trim_start().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        if id.parse() != Ok(self.states) {
            return Err(format!("state {} is out of order; state {} comes next", quoted(id), self.states));
        }
        let mut rest = rest.trim_start();
        if rest.starts_with(['!', '{']) {
            return Err("exit rates and observations are not supported; only MDP and DTMC models are".into());
        }
        self.state_rewards.clear();
        if let Some(inside) = rest.strip_prefix('[') {
            let (numbers, after) = inside.split_once(']').ok_or("the bracket of rewards is not closed")?;
            (self.state_rewards, rest) = (self.bracketed(numbers.as_bytes())?, after.trim_start());
        }
        while !rest.is_empty() {
            let (label, after) = match rest.strip_prefix('"') {
                Some(inside) => inside.split_once('"').ok_or("a label's quote is not closed")?,
                None => rest.split_once(char::is_whitespace).unwrap_or((rest, "")),
            };
            match self.sets.get_mut(label) {
                Some(set) => set.extend((set.last() != Some(&self.states)).then_some(self.states)),
                None => _ = self.sets.insert(label.into(), vec![self.states]),
            }
            rest = after.trim_start();
        }
        self.states += 1;
        Ok(())
    }

    fn action(&mut self, text: &[u8]) -> Result<(), String> {
        if self.states == 0 {
            return Err("an action comes before the first state".into());
        }
        self.end_action()?;
        let own = match memchr::memmem::find(text, b" [") {
            Some(open) => self.bracketed(
                text[open + 2..].strip_suffix(b"]").ok_or("the bracket of rewards is not closed")?,
            )?,
            None => Vec::new(),
        };
        let count = own.len().max(self.state_rewards.len());
        if count > MAX_REWARDS {
            return Err(format!("there are more than the limit of {MAX_REWARDS} rewards here"));
        }
        self.rewards.resize(count.max(self.rewards.len()), Vec::new());
        for (index, rewards) in self.rewards.iter_mut().enumerate() {
            rewards.resize(self.pair_lines.len(), 0.0);
            rewards.push(own.get(index).unwrap_or(&0.0) + self.state_rewards.get(index).unwrap_or(&0.0));
        }
        self.pair_lines.push((self.outcome_count, self.line));
        self.actions += 1;
        Ok(())
    }

    fn outcome(&mut self, line: &[u8]) -> Result<(), String> {
        let colon = memchr::memchr(b':', line)
            .filter(|_| self.actions > 0)
            .ok_or("a transition is `target : probability`, under an action")?;
        let target =
            std::str::from_utf8(line[..colon].trim_ascii()).ok().and_then(|target| target.parse().ok());
        let target = target
            .filter(|&target| target < self.declared_states.unwrap_or(MAX_INDEX))
            .ok_or("the target is not a state of the model")?;
        self.outcomes.push((target, self.number(&line[colon + 1..])?));
        self.outcome_count += 1;
        Ok(())
    }

    fn end_action(&mut self) -> Result<(), String> {
        match self.actions {
            0 => Ok(()),
            _ if self.outcomes.is_empty() => Err("the action before this line has no transitions".into()),
            count => self.writer.pair(count - 1, self.outcomes.drain(..)).map_err(|error| error.to_string()),
        }
    }

    fn end_state(&mut self) -> Result<(), String> {
        if self.states > 0 {
            self.end_action()?;
            self.writer.end_state();
            self.actions = 0;
        }
        Ok(())
    }

    fn finish(mut self, path: &Path) -> Result<Unchecked, String> {
        self.end_state()?;
        for (what, declared, found) in [
            ("states", self.declared_states, self.states),
            ("choices", self.declared_choices, self.pair_lines.len()),
        ] {
            if let Some(declared) = declared.filter(|&declared| declared != found) {
                return Err(format!(
                    "the file has {found} {what} where its header declares {declared}; is it cut short?"
                ));
            }
        }
        if self.reward_names.len() > MAX_REWARDS {
            return Err(format!("there are more than the limit of {MAX_REWARDS} reward models"));
        }
        let draft = self.writer.finish().map_err(|error| error.to_string())?;
        let mut columns = Columns::default();
        let unnamed = self.reward_names.is_empty() && self.rewards.len() == 1;
        self.rewards.iter_mut().for_each(|rewards| rewards.resize(self.pair_lines.len(), 0.0));
        self.rewards
            .resize(self.rewards.len().max(self.reward_names.len()), vec![0.0; self.pair_lines.len()]);
        for (index, rewards) in self.rewards.into_iter().enumerate() {
            let name = self
                .reward_names
                .get(index)
                .cloned()
                .unwrap_or_else(|| if unnamed { String::new() } else { format!("rew{index}") });
            columns.rewards.insert(name, Signal::per_pair(rewards));
        }

        Ok(Unchecked::numbered(path, draft, columns, self.sets, self.pair_lines))
    }
}
