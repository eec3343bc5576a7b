//! `mdp example`.

use std::path::Path;

use super::args::Example;
use super::json::{Json, Object};
use super::session::{Phase, Session};
use super::summary::{aligned, counted};
use crate::examples::{self, EXAMPLES};
use crate::{Error, Model, ModelFormat, Result};

pub(super) fn run(session: &Session, args: &Example) -> Result<()> {
    let Some(name) = &args.name else { return session.print(&[], listing_json, listing) };
    if session.json && args.output.is_none() {
        return Err(Error::input("a model is written as a table; name a file with -o, or drop --json"));
    }
    let output = args.output.as_deref().unwrap_or(Path::new("-"));
    session.check_model_output(output, [])?;
    session.enter(Phase::Compute);
    let model = examples::build(name.strip_prefix("example:").unwrap_or(name))?;
    write_model(session, &model, output, None, None)
}

/// Writes a model, and reports what was written. `gamma` is its discount, if that is known to be constant.
pub(super) fn write_model(
    session: &Session,
    model: &Model,
    output: &Path,
    format: Option<ModelFormat>,
    gamma: Option<f64>,
) -> Result<()> {
    let written = session.during(Phase::Write, || model.write(output, format))?;
    let (states, pairs, transitions) =
        (model.states.len(), model.dynamics.pair_count(), model.dynamics.outcome_count());
    let files: Vec<String> = written.files.iter().map(|file| file.display().to_string()).collect();
    let text = || {
        let mut text = format!(
            "Wrote {} and {} to {}\n",
            counted(states, "state"),
            counted(transitions, "transition"),
            files.join(", ")
        );
        text.extend(
            written.gamma.map(|gamma| format!("The format has no discount, so solve it with γ = {gamma}.\n")),
        );
        if let Some(labels) = files.iter().find(|file| files.len() > 1 && file.ends_with(".labels.csv")) {
            text +=
                &format!("The format has only numbers; to read it with its labels, pass --labels {labels}\n");
        }
        if !written.left_out.is_empty() {
            text +=
                &format!("Left out, since only .json keeps everything: {}\n", written.left_out.join(", "));
        }
        if output == Path::new("-") { String::new() } else { text }
    };
    let object = || {
        let object = Object::new()
            .maybe("gamma", gamma.or(written.gamma))
            .with("states", states)
            .with("pairs", pairs)
            .with("transitions", transitions);
        object
            .with("files", Json::list(files.iter().cloned()))
            .with("left_out", Json::list(written.left_out.iter().map(|name| name.to_string())))
    };
    session.print(&model.ignored, object, text)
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
