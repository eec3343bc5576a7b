//! What a task file may say.

use std::fmt;
use std::path::PathBuf;

use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use toml::Spanned;

use crate::table::composed;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    #[serde(default)]
    pub(super) task: Vec<Spanned<Task>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Task {
    pub(super) name: Spanned<String>,
    pub(super) gamma: Option<Spanned<f64>>,
    pub(super) reward: Option<Spanned<NumberOrName>>,
    pub(super) lambda: Option<Spanned<f64>>,
    pub(super) interest: Option<Spanned<NumberOrName>>,
    pub(super) policy: Option<PathBuf>,
    #[serde(default)]
    pub(super) rule: Vec<Spanned<Rule>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    pub(super) state: Option<Spanned<Selection>>,
    pub(super) action: Option<Spanned<Selection>>,
    pub(super) next_state: Option<Spanned<Selection>>,
    pub(super) self_loop: Option<bool>,
    pub(super) terminated: Option<bool>,
    pub(super) gamma: Option<Spanned<f64>>,
    pub(super) reward: Option<Spanned<NumberOrName>>,
    pub(super) lambda: Option<Spanned<f64>>,
    pub(super) interest: Option<Spanned<f64>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or a name in quotes")]
pub(super) enum NumberOrName {
    Number(f64),
    Name(String),
}

pub(super) enum Item {
    Label(String),
    /// `*` stands for any text, and `?` for one character.
    Pattern(String),
}

/// A label, `{ pattern = "…" }`, or a list of those.
pub(super) struct Selection(pub(super) Vec<Item>);

impl<'de> Deserialize<'de> for Selection {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SelectionVisitor)
    }
}

struct SelectionVisitor;

impl<'de> Visitor<'de> for SelectionVisitor {
    type Value = Selection;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a label in quotes, { pattern = \"…\" }, or a list of those")
    }

    fn visit_str<E: de::Error>(self, label: &str) -> Result<Selection, E> {
        Ok(Selection(vec![Item::Label(composed(label).into())]))
    }

    fn visit_i64<E: de::Error>(self, label: i64) -> Result<Selection, E> {
        self.visit_str(&label.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Selection, A::Error> {
        let mut items = Vec::new();
        while let Some(Selection(more)) = list.next_element()? {
            items.extend(more);
        }
        Ok(Selection(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Selection, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            pattern: String,
        }
        Ok(Selection(vec![Item::Pattern(
            composed(&Table::deserialize(de::value::MapAccessDeserializer::new(table))?.pattern).into(),
        )]))
    }
}
