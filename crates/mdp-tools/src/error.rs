//! Errors that say where the fault is and what to do about it.

use std::fmt::{self, Write};
use std::path::Path;

use mdp_core::Labels;
use unicode_normalization::UnicodeNormalization;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The most faults that are listed for one file.
pub const MAX_FAULTS: usize = 50;

/// Why there is no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The call or an input is wrong. Each entry is one fault.
    #[error("{}", .0.join("\n"))]
    Input(Vec<String>),
    /// The input is valid, but the answer does not exist or could not be certified.
    #[error("{0}")]
    Unanswerable(String),
    /// A result could not be written.
    #[error("cannot write {target}: {source}")]
    Output {
        /// The file, or standard output.
        target: String,
        /// What the system said.
        source: std::io::Error,
    },
}

impl Error {
    /// One fault in the call or an input.
    pub fn input(message: impl Into<String>) -> Self {
        Self::Input(vec![message.into()])
    }

    /// A fault in a file as a whole.
    pub(crate) fn in_file(path: &Path, message: impl fmt::Display) -> Self {
        Self::input(format!("{}: {message}", path.display()))
    }

    /// A fault on a line of a text file.
    pub(crate) fn at_line(path: &Path, line: usize, message: impl fmt::Display) -> Self {
        Self::input(format!("{}, line {line}: {message}", path.display()))
    }

    /// The same error, said to be about `subject`.
    pub(crate) fn about(self, subject: impl fmt::Display) -> Self {
        match self {
            Self::Input(faults) => {
                Self::Input(faults.iter().map(|fault| format!("{subject}: {fault}")).collect())
            }
            Self::Unanswerable(message) => Self::Unanswerable(format!("{subject}: {message}")),
            output => output,
        }
    }

    /// The exit status of a command that ends this way.
    pub fn exit_status(&self) -> u8 {
        match self {
            Self::Input(_) => 2,
            Self::Unanswerable(_) => 3,
            Self::Output { .. } => 1,
        }
    }
}

impl From<mdp_core::Error> for Error {
    fn from(error: mdp_core::Error) -> Self {
        explain(&error, error.to_string())
    }
}

/// Classifies a library error, and adds the way out to its message.
pub(crate) fn explain(error: &mdp_core::Error, message: String) -> Error {
    use mdp_core::Error::*;
    let advice = match error {
        NotCertified { bound, .. } if bound.is_finite() => "; pass a larger --tolerance to accept that",
        NotCertified { .. } => {
            "; the model takes too long to leave some states for any bound to be proved; use a discount below 1, or --horizon"
        }
        NotConverged { .. } => "; it needs a model that mixes sooner, or a lower discount or λ",
        NoSum { .. } | BothInfinities { .. } => "; use a discount below 1, --horizon or --average",
        SpectralRadius { .. } => "; lower the factors, or use --horizon",
        SeveralClosedClasses { .. } => "; pass --start",
        NeverDiscounted { .. } => "; use a discount below 1",
        OutOfMemory { .. } => "; drop -o to keep only the first stage, or use a shorter horizon",
        _ => "",
    };
    if error.is_unanswerable() {
        Error::Unanswerable(message + advice)
    } else {
        Error::input(message + advice)
    }
}

/// The faults found so far, up to [`MAX_FAULTS`].
#[derive(Clone, Debug, Default)]
pub(crate) struct Faults {
    listed: Vec<String>,
    unlisted: bool,
}

impl Faults {
    pub(crate) fn add(&mut self, message: impl FnOnce() -> String) {
        if self.is_full() { self.unlisted = true } else { self.listed.push(message()) }
    }

    pub(crate) fn count(&self) -> usize {
        self.listed.len()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.listed.len() >= MAX_FAULTS
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.listed.is_empty()
    }

    /// Fails with the faults, if there are any.
    pub(crate) fn check(&mut self) -> Result<()> {
        if self.unlisted {
            self.listed.push(format!("only the first {MAX_FAULTS} faults are listed"));
        }
        if self.is_empty() { Ok(()) } else { Err(Error::Input(std::mem::take(&mut self.listed))) }
    }
}

/// Text with its control characters and invisible marks escaped, so that it is safe in a terminal.
pub(crate) fn printable(text: impl fmt::Display) -> String {
    let mut printable = String::new();
    for character in text.to_string().chars() {
        if character.is_control()
            || matches!(character, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
        {
            _ = write!(printable, "{}", character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// A user's text, [`printable`] and not too long.
pub(crate) fn shown(text: impl fmt::Display) -> String {
    let text = text.to_string();
    match text.char_indices().nth(80) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

/// [`shown`], in quotes.
pub(crate) fn quoted(text: impl fmt::Display) -> String {
    format!("\"{}\"", shown(text))
}

/// The first few of some names, quoted.
pub(crate) fn listed(names: impl IntoIterator<Item = impl fmt::Display>) -> String {
    const MOST: usize = 10;
    let mut names: Vec<String> = names.into_iter().take(MOST + 1).map(quoted).collect();
    if let Some(last) = names.get_mut(MOST) {
        *last = "…".into();
    }
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// The known name that `given` is most likely a slip for: in case, in number format, or by a letter or two.
pub(crate) fn near_miss(given: &str, known: impl IntoIterator<Item = impl fmt::Display>) -> Option<String> {
    let (lower, number) = (given.to_lowercase(), given.parse::<f64>().ok());
    let distance = |name: &str| match (number, name.parse::<f64>()) {
        _ if name == given => None,
        (Some(a), Ok(b)) => (a == b).then_some(0),
        _ if name.len().abs_diff(given.len()) > 2 || name.len() > 100 => None,
        _ => Some(strsim::osa_distance(&lower, &name.to_lowercase()))
            .filter(|&edits| edits <= given.chars().count().min(8) / 4),
    };
    let names = known.into_iter().take(200_000).map(|name| name.to_string());
    names.filter_map(|name| Some((distance(&name)?, name))).min_by_key(|found| found.0).map(|found| found.1)
}

/// ` (did you mean "x"?)`, or nothing.
pub(crate) fn suggestion(given: &str, known: impl IntoIterator<Item = impl fmt::Display>) -> String {
    near_miss(given, known).map_or_else(String::new, |name| format!(" (did you mean {}?)", quoted(name)))
}

/// A remark on two states, and on two actions, whose labels may be meant as one. Only the first 200,000 are looked at.
pub(crate) fn lookalikes(states: &Labels, actions: &Labels) -> Vec<String> {
    let remark = |(kind, labels): (&str, &Labels)| {
        let mut seen = foldhash::HashMap::default();
        labels.iter().take(if labels.are_integers() { 0 } else { 200_000 }).find_map(|label| {
            let text = label.to_string();
            let text = if text.is_ascii() { text } else { text.nfkc().collect() };
            let text = text.trim_end_matches('.');
            let number = text.replacen(',', ".", 1).parse::<f64>().ok().filter(|number| number.abs() < 1e15);
            let [a, b] = [
                seen.insert(number.map_or_else(|| text.to_lowercase(), |number| number.to_string()), label)?,
                label,
            ]
            .map(quoted);
            Some(format!("{a} and {b} differ only in case or format, and are taken as two {kind}"))
        })
    };
    [("states", states), ("actions", actions)].into_iter().filter_map(remark).collect()
}
