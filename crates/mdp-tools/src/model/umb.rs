//! A model from the unified Markov binary format, version 1: a tar archive of an index and arrays.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use indexmap::IndexMap;
use mdp_core::{ActionSets, Draft, MAX_INDEX, Signal};
use num_bigint::{BigInt, Sign};
use num_rational::BigRational;
use num_traits::{ToPrimitive, Zero};
use serde::Deserialize;

use super::unchecked::Unchecked;
use super::{Columns, MAX_REWARDS};
use crate::error::{printable, quoted};
use crate::source::{self, Unpacking};
use crate::{Error, Result};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Index {
    format_version: u64,
    transition_system: System,
    #[serde(default)]
    annotations: Annotations,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct System {
    time: String,
    #[serde(rename = "#players")]
    players: u64,
    #[serde(rename = "#states")]
    states: usize,
    #[serde(rename = "#choices")]
    choices: usize,
    #[serde(rename = "#branches")]
    branches: usize,
    #[serde(rename = "#observations", default)]
    observations: u64,
    branch_probability_type: Option<Type>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Annotations {
    aps: IndexMap<String, Annotation>,
    rewards: IndexMap<String, Annotation>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Annotation {
    alias: Option<String>,
    applies_to: Vec<String>,
    r#type: Type,
    probability_type: Option<Type>,
}

#[derive(Deserialize)]
struct Type {
    r#type: String,
    size: Option<usize>,
}

pub(super) fn read(path: &Path) -> Result<Unchecked> {
    let mut files = Files::unpack(source::open(path)?).map_err(|error| source::unreadable(path, error))?;
    let (draft, columns, sets) = files.model().map_err(|fault| Error::in_file(path, printable(fault)))?;
    Ok(Unchecked::numbered(path, draft, columns, sets, Vec::new()))
}

struct Files(foldhash::HashMap<String, Vec<u8>>);

type Sets = IndexMap<String, Vec<usize>>;

impl Files {
    fn unpack(file: std::fs::File) -> io::Result<Self> {
        let mut file = BufReader::new(file);
        let bytes: Box<dyn Read> = match file.fill_buf()? {
            [0x1F, 0x8B, ..] => Box::new(Unpacking::new(file, flate2::read::MultiGzDecoder::new)),
            [0xFD, b'7', b'z', b'X', b'Z', ..] => {
                Box::new(Unpacking::new(file, |packed| lzma_rust2::XzReader::new(packed, true)))
            }
            _ => Box::new(file),
        };
        let (mut archive, mut files) = (tar::Archive::new(bytes), foldhash::HashMap::default());
        for entry in archive.entries()? {
            let mut entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches(['.', '/']).to_owned();
            if entry.header().entry_type().is_file() && !name.starts_with("valuations/") {
                entry.read_to_end(files.entry(name).insert_entry(Vec::new()).into_mut())?;
            }
        }
        // Reading to the end is what checks the checksum.
        io::copy(&mut archive.into_inner(), &mut io::sink())?;
        Ok(Self(files))
    }

    fn model(&mut self) -> Result<(Draft, Columns, Sets), String> {
        let index =
            self.0.remove("index.json").ok_or("there is no index.json in it, so it is not a UMB file")?;
        let index: Index = serde_json::from_slice(&index).map_err(|error| format!("index.json: {error}"))?;
        let System { time, players, states, choices, branches, observations, branch_probability_type } =
            index.transition_system;
        let unsupported = match (&branch_probability_type, index.format_version) {
            (_, 0 | 2..) => Some("a format version other than 1"),
            _ if time != "discrete" => Some("continuous time"),
            _ if players > 1 => Some("more than one player"),
            _ if observations > 0 => Some("partial observation"),
            (None, _) => Some("a transition system without probabilities"),
            _ => None,
        };
        let (None, Some(probability_type)) = (unsupported, branch_probability_type) else {
            return Err(format!(
                "{} is not supported; only MDP and DTMC models are",
                unsupported.unwrap_or_default()
            ));
        };
        // Every count is borne out by an array before anything of its size is made.
        let next =
            self.integers("branch-to-target.bin", branches)?.ok_or("branch-to-target.bin is missing")?;
        let first_outcome = self.offsets("choice-to-branches.bin", choices, branches)?;
        let first_pair = self.offsets("state-to-choices.bin", states, choices)?;
        if states.max(choices) > MAX_INDEX || next.iter().any(|&next| next >= states) {
            return Err(format!(
                "a target is not one of the {states} states, or the model is past the limit of {MAX_INDEX}"
            ));
        }
        let positions = first_pair.windows(2).flat_map(|ends| 0..(ends[1] - ends[0]) as u32).collect();
        let actions = ActionSets::new(first_pair.iter().map(|&pair| pair as u32).collect(), positions)
            .map_err(|error| error.to_string())?;
        let probability = self.numbers("branch-to-probability.bin", branches, &probability_type)?;
        let draft = Draft {
            actions,
            first_outcome,
            next: next.into_iter().map(|next| next as u32).collect(),
            probability,
        };

        let (mut columns, mut sets) = (Columns::default(), IndexMap::new());
        if index.annotations.rewards.len() > MAX_REWARDS {
            return Err(format!("there are more than the limit of {MAX_REWARDS} reward structures"));
        }
        for (id, annotation) in index.annotations.rewards {
            let reward = self.reward(&id, &annotation, &draft)?;
            columns.rewards.insert(annotation.alias.unwrap_or(id), reward);
        }
        for (id, annotation) in index.annotations.aps {
            let members = self.members(&format!("annotations/aps/{id}/states/values.bin"), states)?;
            sets.insert(annotation.alias.unwrap_or(id), members);
        }
        let initial = self.members("state-is-initial.bin", states)?;
        sets.extend((!initial.is_empty()).then(|| ("init".to_owned(), initial)));
        Ok((draft, columns, sets))
    }

    /// The sum of a structure's rewards on states, choices and branches.
    fn reward(&mut self, id: &str, annotation: &Annotation, draft: &Draft) -> Result<Signal, String> {
        if annotation.probability_type.is_some() {
            return Err(format!("the reward {} is random, which is not supported", quoted(id)));
        }
        let mut part = |on: &str, count: usize| {
            let name = format!("annotations/rewards/{id}/{on}/values.bin");
            annotation
                .applies_to
                .iter()
                .any(|given| given == on)
                .then(|| self.numbers(&name, count, &annotation.r#type))
                .transpose()
        };
        let mut by_pair = part("choices", draft.actions.pair_count())?
            .unwrap_or_else(|| vec![0.0; draft.actions.pair_count()]);
        for (state, reward) in part("states", draft.actions.state_count())?.into_iter().flatten().enumerate()
        {
            by_pair[draft.actions.pairs(state)].iter_mut().for_each(|total| *total += reward);
        }
        let Some(mut by_outcome) = part("branches", draft.next.len())? else {
            return Ok(Signal::per_pair(by_pair));
        };
        for (pair, reward) in by_pair.into_iter().enumerate() {
            by_outcome[draft.outcomes(pair)].iter_mut().for_each(|total| *total += reward);
        }
        Ok(Signal::per_outcome(by_outcome))
    }

    /// The bytes of an array of `count` items of `size` bytes, if it is there.
    fn take(&mut self, name: &str, count: usize, size: usize) -> Result<Option<Vec<u8>>, String> {
        match self.0.remove(name) {
            Some(bytes) if Some(bytes.len()) != count.checked_mul(size) => Err(format!(
                "{name} has {} bytes, but the index calls for {count} items of {size}",
                bytes.len()
            )),
            bytes => Ok(bytes),
        }
    }

    fn integers(&mut self, name: &str, count: usize) -> Result<Option<Vec<usize>>, String> {
        let integer = |&bytes: &[u8; 8]| usize::try_from(u64::from_le_bytes(bytes)).unwrap_or(usize::MAX);
        Ok(self.take(name, count, 8)?.map(|bytes| bytes.as_chunks().0.iter().map(integer).collect()))
    }

    /// Where each of `count` things begins among `total`. Without a file, each has one.
    fn offsets(&mut self, name: &str, count: usize, total: usize) -> Result<Vec<usize>, String> {
        let given = self
            .integers(name, count.saturating_add(1))?
            .or_else(|| (count == total).then(|| (0..=count).collect()));
        given
            .filter(|offsets| offsets[0] == 0 && offsets.is_sorted() && offsets[count] == total)
            .ok_or_else(|| format!("{name} must have {count} offsets after 0, ascending to {total}"))
    }

    fn numbers(&mut self, name: &str, count: usize, kind: &Type) -> Result<Vec<f64>, String> {
        let size = match (kind.r#type.as_str(), kind.size) {
            ("double", None | Some(64)) => 8,
            ("rational", None) => 16,
            ("rational", Some(bits @ 128..=65536)) if bits % 128 == 0 => bits / 8,
            (other, _) => {
                return Err(format!(
                    "{} values are not supported; only double and rational are",
                    quoted(other)
                ));
            }
        };
        let number = |bytes: &[u8]| match bytes.try_into() {
            Ok(bytes) => f64::from_le_bytes(bytes),
            Err(_) => {
                let (above, below) = (
                    BigInt::from_signed_bytes_le(&bytes[..size / 2]),
                    BigInt::from_bytes_le(Sign::Plus, &bytes[size / 2..]),
                );
                (!below.is_zero())
                    .then(|| BigRational::new_raw(above, below).to_f64())
                    .flatten()
                    .unwrap_or(f64::NAN)
            }
        };
        Ok(self
            .take(name, count, size)?
            .map_or_else(|| vec![0.0; count], |bytes| bytes.chunks(size).map(number).collect()))
    }

    fn members(&mut self, name: &str, states: usize) -> Result<Vec<usize>, String> {
        let Some(bits) = self.take(name, states.div_ceil(64), 8)? else { return Ok(Vec::new()) };
        Ok((0..states).filter(|state| bits[state / 8] >> (state % 8) & 1 == 1).collect())
    }
}
