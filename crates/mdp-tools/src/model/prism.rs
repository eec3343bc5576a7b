//! A model from PRISM's explicit files: `NAME.tra`, and the `.lab`, `.srew` and `.trew` files beside it.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use mdp_core::{Draft, DraftWriter, MAX_INDEX, Signal};

use super::unchecked::Unchecked;
use super::{Columns, MAX_REWARDS, ReadOptions};
use crate::error::quoted;
use crate::table::cell;
use crate::{Error, Result, source};

pub(super) fn read(path: &Path, options: &ReadOptions) -> Result<Unchecked> {
    let mut transitions = Transitions::default();
    let last = source::lines(path, options.encoding, |number, line| {
        transitions.parse(number, source::decoded(line)?)
    })?;
    let (is_chain, (draft, lines)) = (
        transitions.counts.len() == 2,
        transitions.finish().map_err(|fault| Error::at_line(path, last, fault))?,
    );
    let labels =
        companion(path, "", "lab").map(|path| read_labels(&path, draft.actions.state_count(), options));
    let mut columns = Columns::default();
    for number in reward_numbers(path) {
        let mut rewards =
            Rewards { draft: &draft, is_chain, name: number.clone(), values: vec![0.0; draft.next.len()] };
        for (kind, by_state) in [("srew", true), ("trew", false)] {
            companion(path, &number, kind).map_or(Ok(()), |path| rewards.read(&path, by_state, options))?;
        }
        if columns.rewards.insert(rewards.name.clone(), Signal::per_outcome(rewards.values)).is_some() {
            return Err(Error::in_file(
                path,
                format_args!("two of its reward structures are named {}", quoted(rewards.name)),
            ));
        }
    }
    Ok(Unchecked::numbered(path, draft, columns, labels.transpose()?.unwrap_or_default(), lines))
}

/// The file beside `NAME.tra` that is called NAME, `number` and `extension`.
pub(crate) fn beside(path: &Path, number: &str, extension: &str) -> PathBuf {
    let plain = if source::is_gzipped(path) { path.with_extension("") } else { path.into() };
    let mut name = plain.file_stem().unwrap_or_default().to_owned();
    name.push(format!("{number}.{extension}"));
    path.with_file_name(name)
}

fn companion(path: &Path, number: &str, extension: &str) -> Option<PathBuf> {
    [extension.to_owned(), format!("{extension}.gz")]
        .iter()
        .map(|extension| beside(path, number, extension))
        .find(|path| path.exists())
}

/// What follows the name in the files of each reward structure: nothing, or 1, 2, … where there are several.
pub(crate) fn reward_numbers(path: &Path) -> Vec<String> {
    let exists = |number: &String| {
        companion(path, number, "srew").or_else(|| companion(path, number, "trew")).is_some()
    };
    let is_own = |number: &String| companion(path, number, "tra").is_none();
    let numbered = (1..=MAX_REWARDS)
        .map(|number| number.to_string())
        .take_while(|number| exists(number) && is_own(number));
    Some(String::new()).filter(exists).into_iter().chain(numbered).collect()
}

fn index(word: Option<&str>, what: &str, count: usize) -> Result<usize, String> {
    let word = word.ok_or_else(|| format!("the line ends where {what} should be"))?;
    word.parse()
        .ok()
        .filter(|&index| index < count)
        .ok_or_else(|| format!("{} is not {what} below {count}", quoted(word)))
}

fn number(word: Option<&str>) -> Result<f64, String> {
    match word.ok_or("the line ends where a number should be")? {
        interval if interval.starts_with('[') => Err("interval models are not supported".into()),
        word => cell::number(word.as_bytes(), &mut cell::Marks::default()),
    }
}

#[derive(Default)]
struct Transitions {
    /// The header: states, choices unless this is a chain, and transitions.
    counts: Vec<usize>,
    writer: DraftWriter,
    /// The state and choice whose outcomes are being gathered.
    at: (usize, usize),
    outcomes: Vec<(usize, f64)>,
    /// The choices and transitions that the file has given, and the outcomes that have been written.
    given: (usize, usize),
    written: usize,
    lines: Vec<(usize, usize)>,
}

impl Transitions {
    fn parse(&mut self, line: usize, text: &str) -> Result<(), String> {
        if let Some(comment) = text.strip_prefix('#') {
            let kind = comment.trim().strip_prefix("Transitions (").and_then(|rest| rest.strip_suffix(')'));
            return match kind {
                None | Some("MDP" | "DTMC") => Ok(()),
                Some(kind) => {
                    Err(format!("the model type {} is not supported; only MDP and DTMC are", quoted(kind)))
                }
            };
        } else if text.is_empty() {
            return Ok(());
        } else if self.counts.is_empty() {
            return self.header(text);
        }
        let (mut words, states) = (text.split_whitespace().peekable(), self.counts[0]);
        let state = index(words.next(), "a state", states)?;
        let is_row = words.peek().is_some_and(|word| word.contains(':'));
        let choice = match self.counts.len() {
            2 => 0,
            _ if is_row => {
                if state == self.at.0 && !self.outcomes.is_empty() {
                    self.at.1 + 1
                } else {
                    0
                }
            }
            _ => index(words.next(), "a choice", MAX_INDEX)?,
        };
        if (state, choice) != self.at || self.outcomes.is_empty() {
            self.move_to(state, choice)?;
            self.lines.push((self.written, line));
            self.given.0 += 1;
        }
        let before = self.outcomes.len();
        if !is_row {
            self.outcomes.push((index(words.next(), "a state", states)?, number(words.next())?));
        }
        for (probability, target) in words.map_while(|word| word.split_once(':')).filter(|_| is_row) {
            self.outcomes.push((index(Some(target), "a state", states)?, number(Some(probability))?));
        }
        self.given.1 += self.outcomes.len() - before;
        Ok(())
    }

    fn header(&mut self, text: &str) -> Result<(), String> {
        if text.starts_with(char::is_alphabetic) {
            return Err(format!(
                "{} begins Storm's explicit format, not PRISM's; export the model as DRN or UMB",
                quoted(text)
            ));
        }
        self.counts = text
            .split_whitespace()
            .map(|word| index(Some(word), "a count", MAX_INDEX + 1))
            .collect::<Result<_, _>>()?;
        match self.counts.len() {
            2 | 3 => Ok(()),
            4 => Err("four counts mark a POMDP, which is not supported; only MDP and DTMC are".into()),
            _ => {
                Err("the first line must count the states, the choices of an MDP, and the transitions".into())
            }
        }
    }

    /// Ends the choice in hand, and every state before `state`. One without choices stays where it is, as in PRISM.
    fn move_to(&mut self, state: usize, choice: usize) -> Result<(), String> {
        let follows = if state == self.at.0 && !self.outcomes.is_empty() { self.at.1 + 1 } else { 0 };
        if state < self.at.0 || choice != follows {
            return Err(
                "the lines are out of order; states must ascend, and the choices of each count up from 0"
                    .into(),
            );
        } else if state > 2 * self.given.1 + 100_000 {
            return Err(format!(
                "most of the states before {state} have no transitions; number the states from 0"
            ));
        }
        loop {
            if self.outcomes.is_empty() && self.at.0 < state {
                self.outcomes.push((self.at.0, 1.0));
            }
            self.written += self.outcomes.len();
            self.writer.pair(self.at.1, self.outcomes.drain(..)).map_err(|error| error.to_string())?;
            if self.at.0 == state {
                self.at.1 = choice;
                return Ok(());
            }
            self.writer.end_state();
            self.at = (self.at.0 + 1, 0);
        }
    }

    fn finish(mut self) -> Result<(Draft, Vec<(usize, usize)>), String> {
        let (states, declared) = match self.counts[..] {
            [states, transitions] => (states, (self.given.0, transitions)),
            [states, choices, transitions] => (states, (choices, transitions)),
            _ => return Err("the file is empty".into()),
        };
        if declared != self.given {
            let (choices, transitions) = self.given;
            return Err(format!(
                "the file has {choices} choices and {transitions} transitions, which is not what its header declares; is it cut short?"
            ));
        }
        self.move_to(states, 0)?;
        Ok((self.writer.finish().map_err(|error| error.to_string())?, self.lines))
    }
}

fn read_labels(path: &Path, states: usize, options: &ReadOptions) -> Result<IndexMap<String, Vec<usize>>> {
    let mut sets: IndexMap<usize, (String, Vec<usize>)> = IndexMap::new();
    source::lines(path, options.encoding, |_, line| {
        let mut text = source::decoded(line)?;
        if text.starts_with('#') || text.is_empty() {
            return Ok(());
        }
        if sets.is_empty() {
            while !text.is_empty() {
                let declared = text
                    .split_once("=\"")
                    .and_then(|(number, rest)| Some((number.parse().ok()?, rest.split_once('"')?)));
                let (number, (name, rest)) =
                    declared.ok_or("the first line must declare the labels, as in 0=\"init\" 1=\"goal\"")?;
                sets.insert(number, (name.into(), Vec::new()));
                text = rest.trim_start();
            }
            return Ok(());
        }
        let (state, labels) =
            text.split_once(':').ok_or("a line is a state, a colon and the numbers of its labels")?;
        let state = index(Some(state.trim()), "a state", states)?;
        labels.split_whitespace().try_for_each(|label| {
            let set = label.parse::<usize>().ok().and_then(|label| sets.get_mut(&label));
            set.map(|set| set.1.push(state)).ok_or_else(|| format!("label {} is not declared", quoted(label)))
        })
    })?;
    Ok(sets.into_values().collect())
}

/// One reward structure: the sum of a state's reward and a transition's.
struct Rewards<'a> {
    draft: &'a Draft,
    is_chain: bool,
    name: String,
    values: Vec<f64>,
}

impl Rewards<'_> {
    fn read(&mut self, path: &Path, by_state: bool, options: &ReadOptions) -> Result<()> {
        let (draft, states, mut remaining) = (self.draft, self.draft.actions.state_count(), None);
        let mut is_given = vec![false; self.values.len()];
        let last = source::lines(path, options.encoding, |_, line| {
            let text = source::decoded(line)?;
            if text.starts_with('#') || text.is_empty() {
                if let Some(name) = text.split('"').nth(1).filter(|_| text.contains("Reward structure")) {
                    self.name = name.into();
                }
                return Ok(());
            }
            let mut words = text.split_whitespace();
            let Some(remaining) = &mut remaining else {
                if index(words.next(), "a count", MAX_INDEX + 1)? != states {
                    return Err(format!(
                        "the first count must be the model's {states} states; does this file belong to it?"
                    ));
                }
                remaining = Some(index(words.next_back(), "a count", usize::MAX)?);
                return Ok(());
            };
            *remaining = remaining.checked_sub(1).ok_or("there are more lines than the header declares")?;
            let pairs = draft.actions.pairs(index(words.next(), "a state", states)?);
            let mut outcomes = draft.first_outcome[pairs.start]..draft.first_outcome[pairs.end];
            if !by_state {
                let choice = if self.is_chain { 0 } else { index(words.next(), "a choice", pairs.len())? };
                let (own, target) =
                    (draft.outcomes(pairs.start + choice), index(words.next(), "a state", states)? as u32);
                let next = &draft.next[own.clone()];
                outcomes = own.start + next.partition_point(|&next| next < target)
                    ..own.start + next.partition_point(|&next| next <= target);
            }
            if outcomes.is_empty() || std::mem::replace(&mut is_given[outcomes.start], true) {
                return Err("the model has no such transition, or its reward has been given already".into());
            }
            let reward = number(words.next())?;
            self.values[outcomes].iter_mut().for_each(|value| *value += reward);
            Ok(())
        })?;
        match remaining {
            Some(0) => Ok(()),
            _ => Err(Error::at_line(path, last, "the file has fewer lines than it should; is it cut short?")),
        }
    }
}
