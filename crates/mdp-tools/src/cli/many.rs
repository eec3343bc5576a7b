//! `mdp eval` and `mdp solve` with a task file.

use std::path::Path;

use super::answer::{Answer, States};
use super::answer_file::AnswerFile;
use super::json::Object;
use super::pictures;
use super::question::{Asker, Role};
use super::session::Phase;
use super::summary::{self, certified};
use super::tasks::Policies;
use crate::error::shown;
use crate::{Defaults, Result, TaskFile, Timeline};

/// A summary shows each state's values for up to this many tasks.
const FEW_TASKS: usize = 4;

pub(super) fn run(asker: &Asker, path: &Path, role: Role) -> Result<()> {
    let Asker { session, question, model, .. } = *asker;
    let file = TaskFile::read(path, model, session.encoding)?;
    session.check_output(question.output.as_deref(), file.inputs().map(Some))?;
    let count = file.names().len();
    for index in (0..count).filter(|&index| !file.sets_gamma(index)) {
        asker
            .check_objective(question.model.gamma, model.columns.gamma.is_some())
            .map_err(|error| file.about(index, error))?;
    }
    let policies = if let Role::Eval { policy } = role {
        Some(Policies::read(session, model, &file, policy)?)
    } else {
        None
    };
    let defaults = Defaults {
        reward_optional: !question.reach.is_empty(),
        targets: &asker.targets,
        ..question.model.defaults()
    };
    let mut output = question
        .output
        .as_deref()
        .map(|path| AnswerFile::create(path, model, Some(file.names())))
        .transpose()?;
    let keep_states = if session.json { output.is_none() } else { count <= FEW_TASKS };

    session.enter(Phase::Compute);
    let mut answers = Vec::with_capacity(count);
    let mut record = |index: usize, answer: Result<Answer>| {
        let mut answer = answer.map_err(|error| file.about(index, error))?;
        if let (Some(output), Some(states)) = (&mut output, &answer.states) {
            session.during(Phase::Write, || output.push(states))?;
        }
        if index < FEW_TASKS {
            session.draw(|page| pictures::answer(page, model, Some(&file.names()[index]), &answer));
        }
        answer.states.take_if(|_| !keep_states);
        answers.push(answer);
        Ok::<_, crate::Error>(())
    };
    match &policies {
        Some(policies) if question.horizon.is_none() && !question.average && !question.q_values => {
            let ask = |index: usize| {
                let task = file.task(index, defaults)?;
                let policy = policies
                    .of(index)
                    .policy(model, &task, &asker.targets)
                    .map_err(|error| file.about(index, error))?;
                Ok((task, policy))
            };
            let complete = |values: mdp_core::Result<_>| {
                asker.complete(States::new(values.map_err(|error| model.explain(error))?), false)
            };
            asker.solver().evaluate_each(count, ask, |index, values| record(index, complete(values)))?;
        }
        _ => (0..count).try_for_each(|index| {
            record(
                index,
                asker.answer(
                    &Timeline::constant(&file.task(index, defaults)?),
                    policies.as_ref().map(|policies| policies.of(index)),
                ),
            )
        })?,
    }
    session.enter(Phase::Write);
    output.map_or(Ok(()), AnswerFile::finish)?;
    session.draw(|page| pictures::tasks(page, file.names(), &answers));

    let object = || {
        Object::new().with(
            "tasks",
            file.names()
                .iter()
                .zip(&answers)
                .map(|(name, answer)| (name, answer.json(model)))
                .collect::<Object>(),
        )
    };
    let text = || match keep_states && count <= FEW_TASKS {
        true => file
            .names()
            .iter()
            .zip(&answers)
            .map(|(name, answer)| format!("Task {}\n{}", shown(name), answer.summary(model)))
            .collect::<Vec<_>>()
            .join("\n"),
        false => overview(file.names(), &answers),
    };
    session.print(&model.ignored, object, text)
}

fn overview(names: &[String], answers: &[Answer]) -> String {
    let row = |index: usize| {
        let Answer { range: (low, high), expected, error_bound, .. } = answers[index];
        let numbers = [Some(low), Some(high), expected.map(|expected| expected.value)]
            .into_iter()
            .flatten()
            .map(|value| certified(value, error_bound));
        [shown(&names[index]), summary::bound(error_bound)].into_iter().chain(numbers).collect()
    };
    let header = ["task", "error at most", "least value", "greatest value", "from the start"];
    format!(
        "{}, for {} tasks\n\n{}",
        answers[0].meaning,
        names.len(),
        summary::table(&header[..4 + usize::from(answers[0].expected.is_some())], names.len(), row)
    )
}
