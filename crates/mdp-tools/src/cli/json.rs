//! JSON whose large parts are produced as they are printed.

use mdp_core::{Label, Labels};
use serde::{Serialize, Serializer};

pub(crate) enum Json<'a> {
    Null,
    Flag(bool),
    Count(u64),
    /// Infinities are the strings "inf" and "-inf", and NaN is null.
    Number(f64),
    Text(String),
    Label(Label<'a>),
    List(Vec<Json<'a>>),
    Object(Vec<(String, Json<'a>)>),
    /// An object keyed by label, without the entries that are absent.
    ByLabel(&'a Labels, Box<dyn Fn(usize) -> Option<Json<'a>> + 'a>),
}

impl<'a> Json<'a> {
    pub(crate) fn list(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    pub(crate) fn by_label<T: Into<Self>>(
        labels: &'a Labels,
        entry: impl Fn(usize) -> Option<T> + 'a,
    ) -> Self {
        Self::ByLabel(labels, Box::new(move |index| entry(index).map(Into::into)))
    }

    pub(crate) fn numbers(labels: &'a Labels, numbers: &'a [f64]) -> Self {
        Self::by_label(labels, |index| Some(numbers[index]))
    }
}

/// An object being built.
#[derive(Default)]
pub(crate) struct Object<'a>(Vec<(String, Json<'a>)>);

impl<'a> Object<'a> {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    pub(crate) fn with(mut self, key: impl ToString, value: impl Into<Json<'a>>) -> Self {
        self.0.push((key.to_string(), value.into()));
        self
    }

    /// Adds the entry only if there is a value.
    pub(crate) fn maybe(self, key: &str, value: Option<impl Into<Json<'a>>>) -> Self {
        if let Some(value) = value { self.with(key, value) } else { self }
    }
}

impl<'a, K: ToString, V: Into<Json<'a>>> FromIterator<(K, V)> for Object<'a> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        entries.into_iter().fold(Self::new(), |object, (key, value)| object.with(key, value))
    }
}

macro_rules! json_from {
    ($($type:ty => $convert:expr),* $(,)?) => {
        $(impl<'a> From<$type> for Json<'a> {
            fn from(value: $type) -> Self {
                $convert(value)
            }
        })*
    };
}

json_from! {
    bool => Self::Flag,
    usize => |count| Self::Count(count as u64),
    f64 => Self::Number,
    String => Self::Text,
    &str => |text: &str| Self::Text(text.into()),
    Label<'a> => Self::Label,
    Object<'a> => |object: Object<'a>| Self::Object(object.0),
}

impl<'a, T: Into<Json<'a>>> From<Option<T>> for Json<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Null => serializer.serialize_none(),
            Self::Flag(flag) => flag.serialize(serializer),
            Self::Count(count) => count.serialize(serializer),
            Self::Number(number) if number.is_infinite() => serializer.collect_str(number),
            Self::Number(number) => number.serialize(serializer),
            Self::Text(text) => text.serialize(serializer),
            Self::Label(label) => label.serialize(serializer),
            Self::List(items) => items.serialize(serializer),
            Self::Object(entries) => serializer.collect_map(entries.iter().map(|(key, value)| (key, value))),
            Self::ByLabel(labels, entry) => serializer
                .collect_map((0..labels.len()).filter_map(|index| Some((labels.get(index), entry(index)?)))),
        }
    }
}
