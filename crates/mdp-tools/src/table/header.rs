//! Matching a table's column names to the fields that are wanted.

use crate::error::{listed, near_miss, quoted};

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Label,
    Number,
    Flag,
}

/// A column that a table may have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    /// Its other names, as [`plain`] spells them.
    aliases: &'static [&'static str],
    kind: Kind,
    required: bool,
    may_be_blank: bool,
}

impl Field {
    pub(crate) const fn new(name: &'static str, kind: Kind, aliases: &'static [&'static str]) -> Self {
        Self { name, aliases, kind, required: true, may_be_blank: false }
    }

    pub(crate) const fn optional(self) -> Self {
        Self { required: false, ..self }
    }

    pub(crate) const fn required(self) -> Self {
        Self { required: true, ..self }
    }

    pub(crate) const fn or_blank(self) -> Self {
        Self { may_be_blank: true, ..self }
    }
}

/// The fields that several kinds of table share.
pub(crate) mod fields {
    use super::{Field, Kind};

    pub(crate) const STATE: Field = Field::new(
        "state",
        Kind::Label,
        &[
            "s",
            "idstatefrom",
            "idstate",
            "from",
            "fromstate",
            "statefrom",
            "source",
            "currentstate",
            "obs",
            "observation",
        ],
    );
    pub(crate) const ACTION: Field =
        Field::new("action", Kind::Label, &["a", "idaction", "act", "choice", "decision"]);
    pub(crate) const NEXT_STATE: Field = Field::new(
        "next_state",
        Kind::Label,
        &[
            "s'",
            "state'",
            "idstateto",
            "to",
            "tostate",
            "stateto",
            "next",
            "nexts",
            "snext",
            "statenext",
            "newstate",
            "sp",
            "sprime",
            "successor",
            "nextobs",
            "nextobservation",
        ],
    );
    pub(crate) const PROBABILITY: Field = Field::new(
        "probability",
        Kind::Number,
        &["p", "prob", "pr", "proba", "probabilities", "transitionprobability"],
    );
    pub(crate) const REWARD: Field = Field::new("reward", Kind::Number, &["r", "rew", "rewards"]).optional();
    pub(crate) const TERMINATED: Field = Field::new(
        "terminated",
        Kind::Flag,
        &["done", "terminal", "termination", "terminations", "isterminal", "isdone"],
    )
    .optional()
    .or_blank();
    pub(crate) const STAGE: Field = Field::new("t", Kind::Number, &["stage"]).optional().or_blank();
    pub(crate) const COUNT: Field = Field::new("count", Kind::Number, &["counts"]).optional();
}

/// Which further columns are read, as numbers under their own names.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Extra {
    #[default]
    None,
    /// Those named `reward_NAME`.
    Rewards,
    /// All that have a name.
    All,
}

/// What is wanted of a table.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Schema<'a> {
    pub(crate) fields: &'a [Field],
    pub(crate) extra: Extra,
    /// What the columns are, if the first line has this many names and they are not known ones.
    pub(crate) by_position: &'a [&'a str],
    /// A field, and the column that the user says holds it.
    pub(crate) renamed: &'a [(String, String)],
}

/// A column that is read.
#[derive(Clone, Debug)]
pub(crate) struct Bound {
    pub(crate) name: String,
    pub(crate) position: usize,
    pub(crate) kind: Kind,
    pub(crate) may_be_blank: bool,
    /// Whether it is one of the [`Extra`] columns.
    pub(crate) extra: bool,
}

/// A table's columns, matched to a schema.
#[derive(Clone, Debug)]
pub(crate) struct Header {
    pub(crate) bound: Vec<Bound>,
    /// The named columns that are not read.
    pub(crate) ignored: Vec<String>,
    pub(crate) width: usize,
}

/// A name without its case, spaces and separators.
pub(crate) fn plain(name: &str) -> String {
    let kept = name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-' | '.' | '#' | '"'));
    kept.map(|c| if matches!(c, '’' | '′' | '´') { '\'' } else { c }).flat_map(char::to_lowercase).collect()
}

impl Schema<'_> {
    /// The columns that could be a field. Its own name outranks its aliases.
    fn candidates(&self, field: &Field, names: &[String]) -> Vec<usize> {
        let renamed =
            self.renamed.iter().find(|(name, _)| name == field.name).map(|(_, column)| plain(column));
        let own = renamed.clone().unwrap_or_else(|| plain(field.name));
        let claimed = |name: &String| {
            renamed.is_none() && self.renamed.iter().any(|(_, column)| plain(column) == *name)
        };
        let matching = |test: &dyn Fn(&str) -> bool| {
            (0..names.len()).filter(|&i| test(&names[i]) && !claimed(&names[i])).collect::<Vec<_>>()
        };
        let exact = matching(&|name| name == own);
        if exact.is_empty() && renamed.is_none() {
            matching(&|name| field.aliases.contains(&name))
        } else {
            exact
        }
    }

    /// What a column is read as, if it is one of the [`Extra`] ones.
    fn extra_name(&self, name: &str) -> Option<String> {
        match (self.extra, name.split_at_checked("reward_".len())) {
            (Extra::Rewards, Some((start, rest))) if plain(start) == "reward" && !rest.is_empty() => {
                Some(format!("reward_{}", rest.trim()))
            }
            (Extra::All, _) => Some(name.into()),
            _ => None,
        }
    }

    /// Whether a column of this name would be read.
    pub(super) fn reads(&self, name: &str) -> bool {
        self.likeness(&[name.into()]).1 > 0 || self.extra_name(name).is_some()
    }

    /// How much a row looks like the header: whether it has every required field, and how many fields it has.
    pub(crate) fn likeness(&self, names: &[String]) -> (bool, usize) {
        let names: Vec<String> = names.iter().map(|name| plain(name)).collect();
        let found = |field: &&Field| !self.candidates(field, &names).is_empty();
        (
            self.fields.iter().filter(|field| field.required).all(|field| found(&field)),
            self.fields.iter().filter(found).count(),
        )
    }

    pub(crate) fn required(&self) -> String {
        listed(self.fields.iter().filter(|field| field.required).map(|field| field.name))
    }

    pub(crate) fn bind(&self, names: &[String]) -> Result<Header, String> {
        let plain_names: Vec<String> = names.iter().map(|name| plain(name)).collect();
        let mut bound = Vec::new();
        for field in self.fields {
            let renamed =
                self.renamed.iter().find(|(name, _)| name == field.name).map(|(_, column)| column.as_str());
            match self.candidates(field, &plain_names)[..] {
                [] if !field.required && renamed.is_none() => {}
                [] => {
                    let wanted = renamed.unwrap_or(field.name);
                    let slip = near_miss(wanted, names)
                        .map_or_else(String::new, |name| format!("; is {} meant to be it?", quoted(name)));
                    return Err(format!(
                        "there is no {} column among {}{slip}",
                        quoted(wanted),
                        listed(names)
                    ));
                }
                [position] => bound.push(Bound {
                    name: field.name.into(),
                    position,
                    kind: field.kind,
                    may_be_blank: field.may_be_blank,
                    extra: false,
                }),
                [a, b, ..] => {
                    return Err(format!(
                        "the columns {} and {} both mean {}; rename one",
                        quoted(&names[a]),
                        quoted(&names[b]),
                        field.name
                    ));
                }
            }
        }
        let mut ignored = Vec::new();
        let fields = bound.len();
        let mut extras = foldhash::HashSet::default();
        for (position, name) in names.iter().enumerate() {
            if name.is_empty()
                || name.starts_with("__index_level_")
                || bound[..fields].iter().any(|bound| bound.position == position)
            {
                continue;
            }
            let Some(extra) = self.extra_name(name) else {
                ignored.push(name.clone());
                continue;
            };
            if !extras.insert(extra.clone()) {
                return Err(format!("two columns are named {}; rename one", quoted(name)));
            }
            bound.push(Bound { name: extra, position, kind: Kind::Number, may_be_blank: false, extra: true });
        }
        let header = Header { bound, ignored, width: names.len() };
        // Going on without a column that was only misspelt would give a wrong answer without a word.
        for field in self.fields.iter().filter(|field| field.name.len() > 4 && !header.has(field.name)) {
            if let Some(slip) = near_miss(field.name, &header.ignored)
                .filter(|slip| strsim::osa_distance(&plain(slip), field.name) == 1)
            {
                return Err(format!(
                    "the column {} looks like a slip for {}; correct it, or rename it if it is something else",
                    quoted(slip),
                    quoted(field.name)
                ));
            }
        }
        Ok(header)
    }
}

impl Header {
    pub(crate) fn has(&self, name: &str) -> bool {
        self.bound.iter().any(|bound| bound.name == name)
    }

    /// The names of the columns that are read.
    pub(super) fn names(&self) -> Vec<&str> {
        self.bound.iter().map(|bound| &*bound.name).collect()
    }

    /// The names of the [`Extra`] columns.
    pub(crate) fn extras(&self) -> Vec<String> {
        self.bound.iter().filter(|bound| bound.extra).map(|bound| bound.name.clone()).collect()
    }
}
