//! `mdp example`.

use std::path::Path;

use super::args::Example;
use super::json::Object;
use super::session::{Phase, Session};
use super::summary::{aligned, counted};
use crate::examples::{self, EXAMPLES};
use crate::{Error, Model, Result};

pub(super) fn run(session: &Session, args: &Example) -> Result<()> {
    let Some(name) = &args.name else { return session.print(&[], listing_json, listing) };
    if session.json && args.output.is_none() {
        return Err(Error::input("a model is written as a table; name a file with -o, or drop --json"));
    }
    let output = args.output.as_deref().unwrap_or(Path::new("-"));
    session.check_output(Some(output), [])?;
    session.enter(Phase::Compute);
    let model = examples::build(name.strip_prefix("example:").unwrap_or(name))?;
    write_model(session, &model, output, Object::new())
}

/// Writes a model, and reports its size after the entries of `object`.
pub(super) fn write_model(session: &Session, model: &Model, output: &Path, object: Object) -> Result<()> {
    session.during(Phase::Write, || model.write(output))?;
    let (states, pairs, transitions) =
        (model.states.len(), model.dynamics.pair_count(), model.dynamics.outcome_count());
    let text = || match output.to_str() {
        Some("-") => String::new(),
        _ => format!(
            "Wrote {} and {} to {}\n",
            counted(states, "state"),
            counted(transitions, "transition"),
            output.display()
        ),
    };
    session.print(
        &model.ignored,
        || object.with("states", states).with("pairs", pairs).with("transitions", transitions),
        text,
    )
}

fn listing() -> String {
    let rows = EXAMPLES.iter().flat_map(|example| {
        let defaults: Vec<String> = example
            .parameters
            .iter()
            .map(|parameter| format!("{}={}", parameter.name, parameter.default))
            .collect();
        let settings = if defaults.is_empty() { String::new() } else { format!(":{}", defaults.join(",")) };
        [
            vec![example.name.into(), example.about.into()],
            vec![
                String::new(),
                format!("mdp solve example:{}{settings} {}", example.name, example.options).trim_end().into(),
            ],
        ]
    });
    aligned(&["name", "what it is, and a command with its default parameters"], rows)
}

fn listing_json() -> Object<'static> {
    let describe = |example: &examples::Example| {
        let parameters: Object =
            example.parameters.iter().map(|parameter| (parameter.name, parameter.default)).collect();
        (example.name, Object::new().with("about", example.about).with("parameters", parameters))
    };
    Object::new().with("examples", EXAMPLES.iter().map(describe).collect::<Object>())
}
