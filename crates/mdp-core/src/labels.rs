//! Names for states and actions, kept apart from the numbers.

use std::fmt;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize, Serializer};

use crate::{Error, Result};

/// One name. Text and the integer that prints as that text are the same label; `1`, `01` and `1.0` are three.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Label<'a> {
    /// A label that is an integer in its plainest spelling.
    Integer(i64),
    /// Any other label.
    Text(&'a str),
}

impl<'a> From<&'a str> for Label<'a> {
    fn from(text: &'a str) -> Self {
        let digits = text.strip_prefix('-').unwrap_or(text);
        let plain = text == "0" || digits.starts_with(|c| ('1'..='9').contains(&c));
        plain.then(|| text.parse().ok()).flatten().map_or(Self::Text(text), Self::Integer)
    }
}

impl fmt::Display for Label<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Text(text) => text.fmt(f),
        }
    }
}

impl Serialize for Label<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Distinct names for the indices 0, 1, 2, …
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Labels(Names);

#[derive(Clone, Debug)]
enum Names {
    Indices(usize),
    Ascending(Vec<i64>),
    Texts(IndexSet<Box<str>, foldhash::fast::RandomState>),
}

impl Labels {
    /// Names each index after itself, at no cost in memory.
    pub fn indices(count: usize) -> Self {
        Self(Names::Indices(count))
    }

    /// The distinct integers given, in ascending order.
    pub fn ascending(mut integers: Vec<i64>) -> Self {
        integers.sort_unstable();
        integers.dedup();
        if integers.first() == Some(&0) && integers.last() == Some(&(integers.len() as i64 - 1)) {
            return Self::indices(integers.len());
        }
        Self(Names::Ascending(integers))
    }

    /// The names given, in their order.
    pub fn new(names: impl IntoIterator<Item = impl Into<Box<str>>>) -> Result<Self> {
        let mut texts = IndexSet::default();
        for name in names {
            if let (index, false) = texts.insert_full(name.into()) {
                return Err(Error::RepeatedLabel(texts[index].to_string()));
            }
        }
        Ok(Self(Names::Texts(texts)))
    }

    /// The number of labels.
    pub fn len(&self) -> usize {
        match &self.0 {
            Names::Indices(count) => *count,
            Names::Ascending(integers) => integers.len(),
            Names::Texts(texts) => texts.len(),
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether the labels were given as integers.
    pub fn are_integers(&self) -> bool {
        !matches!(self.0, Names::Texts(_))
    }

    /// The label of an index.
    ///
    /// # Panics
    /// If there is no such index.
    pub fn get(&self, index: usize) -> Label<'_> {
        assert!(index < self.len(), "no label has index {index}");
        match &self.0 {
            Names::Indices(_) => Label::Integer(index as i64),
            Names::Ascending(integers) => Label::Integer(integers[index]),
            Names::Texts(texts) => Label::from(&*texts[index]),
        }
    }

    /// The index of a label.
    pub fn find<'a>(&self, label: impl Into<Label<'a>>) -> Option<usize> {
        match (&self.0, label.into()) {
            (Names::Indices(count), Label::Integer(number)) => {
                usize::try_from(number).ok().filter(|i| i < count)
            }
            (Names::Ascending(integers), Label::Integer(number)) => integers.binary_search(&number).ok(),
            (Names::Texts(texts), Label::Integer(number)) => texts.get_index_of(number.to_string().as_str()),
            (Names::Texts(texts), Label::Text(text)) => texts.get_index_of(text),
            (_, Label::Text(_)) => None,
        }
    }

    /// The labels in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Label<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl PartialEq for Labels {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl TryFrom<Vec<String>> for Labels {
    type Error = Error;

    fn try_from(names: Vec<String>) -> Result<Self> {
        Self::new(names)
    }
}

impl Serialize for Labels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}
