//! The explicit formats of model checkers: DRN, PRISM's files and UMB.

use std::io::{self, Write};

use flate2::write::GzEncoder;
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::Destination;
use super::numbered::{Choice, Numbered, reward_name};
use crate::error::quoted;
use crate::model::prism::reward_numbers;
use crate::{Error, Result};

impl Numbered<'_> {
    /// The named sets, with `init` first: the start, or every state if there is none.
    fn sets(&self) -> Result<IndexMap<&str, Vec<usize>>> {
        let (model, format) = (self.model, self.format);
        let start: Vec<(usize, f64)> = match &model.start {
            Some(start) => start.support().collect(),
            None => (0..model.states.len()).map(|state| (state, 1.0)).collect(),
        };
        if start.iter().any(|(_, share)| *share != start[0].1) {
            return Err(Error::input(format!(
                "{format} can only start evenly from a set of states; name one with --start"
            )));
        }
        let mut names = model.sets.keys().map(|name| (name, name.contains('"') || name.is_empty())).chain(
            model
                .columns
                .rewards
                .keys()
                .map(|name| (name, name.contains(['"', ' ']) || name.starts_with(['@', '/']))),
        );
        if let Some((name, _)) = names.find(|(name, is_odd)| *is_odd || name.contains(char::is_control)) {
            return Err(Error::input(format!("{format} cannot hold the name {}; rename it", quoted(name))));
        }
        let others = model
            .sets
            .iter()
            .filter(|(name, _)| *name != "init")
            .map(|(name, set)| (name.as_str(), set.clone()));
        Ok([("init", start.into_iter().map(|(state, _)| state).collect())]
            .into_iter()
            .chain(others)
            .collect())
    }

    /// The sets that each state is in, by their place in the list.
    fn memberships(&self, sets: &IndexMap<&str, Vec<usize>>) -> Vec<Vec<usize>> {
        let mut memberships = vec![Vec::new(); self.model.states.len()];
        sets.values()
            .enumerate()
            .for_each(|(set, members)| members.iter().for_each(|&state| memberships[state].push(set)));
        memberships
    }

    /// The number of choices and of branches.
    fn counts(&self) -> (usize, usize) {
        self.model
            .choices()
            .fold((0, 0), |(choices, branches), choice| (choices + 1, branches + choice.branches.len()))
    }

    pub(super) fn drn(&self) -> Result<Vec<Destination>> {
        self.model.check_rewards(self.format, false)?;
        let (sets, rewards) = (self.sets()?, &self.model.columns.rewards);
        let (memberships, names) = (
            self.memberships(&sets),
            rewards.keys().map(|name| format!("{} ", reward_name(name))).collect::<String>(),
        );
        let header = format!(
            "@type: MDP\n@value_type: double\n@parameters\n\n@reward_models\n{names}\n@nr_states\n{}\n@nr_choices\n{}\n@model",
            self.model.states.len(),
            self.counts().0
        );
        let file = self.by_choice(self.path, &header, |out, Choice { state, position, branches, .. }| {
            if position == 0 {
                write!(out, "state {state}")?;
                for name in memberships[state].iter().filter_map(|&set| sets.get_index(set)).map(|set| set.0)
                {
                    let quote =
                        if name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') { "" } else { "\"" };
                    write!(out, " {quote}{name}{quote}")?;
                }
                writeln!(out)?;
            }
            let earned: Vec<String> =
                rewards.values().map(|reward| format!("{:?}", branches[0].value(reward))).collect();
            writeln!(
                out,
                "\taction {position}{}",
                if earned.is_empty() { String::new() } else { format!(" [{}]", earned.join(", ")) }
            )?;
            branches
                .iter()
                .try_for_each(|branch| writeln!(out, "\t\t{} : {:?}", branch.next, branch.probability))
        })?;
        self.with_labels(vec![file])
    }

    pub(super) fn prism(&self) -> Result<Vec<Destination>> {
        self.model.check_rewards(self.format, true)?;
        let (mut sets, rewards, states, (choices, branches)) =
            (self.sets()?, &self.model.columns.rewards, self.model.states.len(), self.counts());
        let numbers: Vec<String> = (1..=rewards.len())
            .map(|number| if rewards.len() == 1 { String::new() } else { number.to_string() })
            .collect();
        // A reward file that is left from before would be read as part of this model.
        let old = reward_numbers(self.path).into_iter().flat_map(|number| {
            ["srew", "trew"]
                .map(|kind| (self.beside(&number, kind), kind == "trew" && numbers.contains(&number)))
        });
        if let Some((stale, _)) = old.into_iter().find(|(path, is_replaced)| path.exists() && !is_replaced) {
            return Err(Error::in_file(
                &stale,
                "it would be read as part of the new model; remove it, or choose another name",
            ));
        }
        let header = format!("# Transitions (MDP)\n{states} {choices} {branches}");
        let mut files =
            vec![self.by_choice(self.path, &header, |out, Choice { state, position, branches, .. }| {
                branches.iter().try_for_each(|branch| {
                    writeln!(out, "{state} {position} {} {:?}", branch.next, branch.probability)
                })
            })?];
        let deadlock = sets.shift_remove("deadlock").unwrap_or_default();
        sets.shift_insert(1, "deadlock", deadlock);
        files.push(Destination::written(&self.beside("", "lab"), |out| {
            writeln!(
                out,
                "{}",
                sets.keys()
                    .enumerate()
                    .map(|(number, name)| format!("{number}=\"{name}\""))
                    .collect::<Vec<_>>()
                    .join(" ")
            )?;
            let mut labelled =
                self.memberships(&sets).into_iter().enumerate().filter(|(_, own)| !own.is_empty());
            labelled.try_for_each(|(state, own)| {
                writeln!(out, "{state}:{}", own.iter().map(|set| format!(" {set}")).collect::<String>())
            })
        })?);
        for ((name, reward), number) in rewards.iter().zip(&numbers) {
            let earning = self
                .model
                .choices()
                .flat_map(|choice| choice.branches)
                .filter(|branch| branch.value(reward) != 0.0)
                .count();
            let header = format!(
                "# Reward structure \"{}\"\n# Transition rewards\n{states} {choices} {earning}",
                reward_name(name)
            );
            files.push(self.by_choice(
                &self.beside(number, "trew"),
                &header,
                |out, Choice { state, position, branches, .. }| {
                    let mut earning = branches.iter().filter(|branch| branch.value(reward) != 0.0);
                    earning.try_for_each(|branch| {
                        writeln!(out, "{state} {position} {} {:?}", branch.next, branch.value(reward))
                    })
                },
            )?);
        }
        self.with_labels(files)
    }

    pub(super) fn umb(&self) -> Result<Vec<Destination>> {
        self.model.check_rewards(self.format, true)?;
        let (model, mut sets, (choices, branches)) = (self.model, self.sets()?, self.counts());
        let (states, double) = (model.states.len(), json!({"type": "double", "size": 64}));
        let initial = sets.shift_remove("init").unwrap_or_default();
        let by_branch: Vec<bool> =
            model.columns.rewards.values().map(|reward| model.varying(reward, false).is_some()).collect();
        let place = |index: usize| if by_branch[index] { "branches" } else { "choices" };
        let aps = sets.keys().enumerate().map(|(index, name)| {
            (
                format!("set{index}"),
                json!({"alias": name, "applies-to": ["states"], "type": {"type": "bool", "size": 1}}),
            )
        });
        let rewards = model.columns.rewards.keys().enumerate().map(|(index, name)| {
            (
                format!("reward{index}"),
                json!({"alias": reward_name(name), "applies-to": [place(index)], "type": double}),
            )
        });
        let annotations = [("aps", aps.collect::<Map<_, _>>()), ("rewards", rewards.collect())];
        let index = json!({
            "format-version": 1,
            "format-revision": 0,
            "file-data": {"tool": "mdp", "tool-version": env!("CARGO_PKG_VERSION")},
            "transition-system": {
                "time": "discrete", "#players": 1, "#states": states, "#initial-states": initial.len(), "#choices": choices,
                "#choice-actions": 0, "#branches": branches, "#branch-actions": 0, "#observations": 0,
                "branch-probability-type": double,
            },
            "annotations": annotations.into_iter().filter(|(_, all)| !all.is_empty()).map(|(kind, all)| (kind.to_owned(), Value::Object(all))).collect::<Map<_, _>>(),
        });
        let all_branches = || model.choices().flat_map(|choice| choice.branches);
        let file = Destination::written(self.path, |out| {
            let mut archive = Archive(tar::Builder::new(GzEncoder::new(out, flate2::Compression::fast())));
            archive.add("index.json", index.to_string().into_bytes())?;
            archive.offsets(
                "state-to-choices.bin",
                (0..states).map(|state| model.dynamics.actions().pairs(state).len().max(1)),
            )?;
            archive.set("state-is-initial.bin", states, &initial)?;
            archive.offsets("choice-to-branches.bin", model.choices().map(|choice| choice.branches.len()))?;
            archive.words("branch-to-target.bin", all_branches().map(|branch| branch.next as u64))?;
            archive.words(
                "branch-to-probability.bin",
                all_branches().map(|branch| branch.probability.to_bits()),
            )?;
            for (index, members) in sets.values().enumerate() {
                archive.set(&format!("annotations/aps/set{index}/states/values.bin"), states, members)?;
            }
            for (index, reward) in model.columns.rewards.values().enumerate() {
                let earning = model.choices().flat_map(|choice| {
                    choice.branches.into_iter().take(if by_branch[index] { usize::MAX } else { 1 })
                });
                let name = format!("annotations/rewards/reward{index}/{}/values.bin", place(index));
                archive.words(&name, earning.map(|branch| branch.value(reward).to_bits()))?;
            }
            archive.0.into_inner()?.finish().map(drop)
        })?;
        self.with_labels(vec![file])
    }
}

struct Archive<W: Write>(tar::Builder<W>);

impl<W: Write> Archive<W> {
    fn add(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        let mut header = tar::Header::new_ustar();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        self.0.append_data(&mut header, name, &bytes[..])
    }

    fn words(&mut self, name: &str, words: impl IntoIterator<Item = u64>) -> io::Result<()> {
        self.add(name, words.into_iter().flat_map(u64::to_le_bytes).collect())
    }

    fn offsets(&mut self, name: &str, lengths: impl Iterator<Item = usize>) -> io::Result<()> {
        let mut offsets: Vec<u64> = [0].into_iter().chain(lengths.map(|length| length as u64)).collect();
        mdp_core::engine::parallel::accumulate(&mut offsets);
        self.words(name, offsets)
    }

    fn set(&mut self, name: &str, states: usize, members: &[usize]) -> io::Result<()> {
        let mut bits = vec![0_u64; states.div_ceil(64)];
        members.iter().for_each(|state| bits[state / 64] |= 1 << (state % 64));
        self.words(name, bits)
    }
}
