//! Task files: any number of tasks laid over one model.

mod reader;
mod rule;
mod syntax;

use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use mdp_core::{Signal, Task};
use toml::Spanned;

use self::reader::Reader;
use self::rule::Rule;
use crate::error::{listed, quoted, suggestion};
use crate::{Error, Model, Result, source};

const MAX_BYTES: u64 = 1 << 28;

/// The tasks of a TOML file, checked against a model. Each is built only when it is asked for.
#[derive(Debug)]
pub struct TaskFile<'m> {
    model: &'m Model,
    encoding: Option<&'static Encoding>,
    names: Vec<String>,
    tasks: Vec<Resolved>,
}

#[derive(Debug)]
struct Resolved {
    gamma: Option<f64>,
    reward: Option<Signal>,
    lambda: Option<f64>,
    interest: Option<Interest>,
    policy: Option<PathBuf>,
    rules: Vec<Rule>,
}

#[derive(Debug)]
enum Interest {
    Constant(f64),
    Table(PathBuf),
}

/// What a task keeps where it says nothing itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct Defaults<'a> {
    /// The name of the reward, if not the plain or only one.
    pub reward: Option<&'a str>,
    /// The discount, if not the model's.
    pub gamma: Option<f64>,
    /// The interest of each state, if not 1.
    pub interest: Option<&'a [f64]>,
    /// Whether a task without any reward earns 0, and is not an error.
    pub reward_optional: bool,
    /// States without rows that may be entered.
    pub targets: &'a [usize],
}

impl<'m> TaskFile<'m> {
    /// Reads a file. An unknown key or label, and a rule that matches no transition, are refused.
    pub fn read(path: &Path, model: &'m Model, encoding: Option<&'static Encoding>) -> Result<Self> {
        model.check_stationary("a task file")?;
        let text = source::whole_text(path, encoding, MAX_BYTES)?;
        let mut reader = Reader::new(path, &text, model);
        let file: syntax::File = toml::from_str(&text).map_err(|error| {
            let message = error.message().trim();
            let words: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
            let slip = words
                .split_first()
                .filter(|_| message.starts_with("unknown field"))
                .map_or_else(String::new, |(given, known)| suggestion(given, known));
            Error::input(format!(
                "{}: {}{slip}",
                reader.place(error.span().unwrap_or(0..0)),
                message.replace(char::is_control, " ")
            ))
        })?;
        if file.task.is_empty() {
            return Err(Error::in_file(
                path,
                "there are no tasks; each begins with a line [[task]] and has a name",
            ));
        }
        let (mut names, mut tasks) = (indexmap::IndexSet::new(), Vec::new());
        for task in file.task.into_iter().map(Spanned::into_inner) {
            if !names.insert(task.name.get_ref().clone()) {
                reader
                    .fault(task.name.span(), format!("two tasks are named {}", quoted(task.name.get_ref())));
            }
            tasks.push(reader.task(task));
        }
        reader.faults.check()?;
        Ok(Self { model, encoding, names: names.into_iter().collect(), tasks })
    }

    /// The names of the tasks, in order.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The index of a task by name, or of the only one.
    pub fn find(&self, name: Option<&str>) -> Result<usize> {
        match name {
            None if self.names.len() == 1 => Ok(0),
            None => Err(Error::input(format!("pick one of the tasks {} with --task", listed(&self.names)))),
            Some(name) => self.names.iter().position(|known| known == name).ok_or_else(|| {
                Error::input(format!(
                    "there is no task {}{}; there are {}",
                    quoted(name),
                    suggestion(name, &self.names),
                    listed(&self.names)
                ))
            }),
        }
    }

    /// Whether a task has a discount of its own for every transition.
    pub fn sets_gamma(&self, index: usize) -> bool {
        self.tasks[index].gamma.is_some()
    }

    /// A task's own policy: `uniform`, or the path of a table.
    pub fn policy(&self, index: usize) -> Option<&Path> {
        self.tasks[index].policy.as_deref()
    }

    /// The files that the tasks name.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        let interest = self.tasks.iter().filter_map(|task| {
            if let Some(Interest::Table(path)) = &task.interest { Some(&**path) } else { None }
        });
        self.tasks.iter().filter_map(|task| task.policy.as_deref()).chain(interest)
    }

    /// Builds a task.
    pub fn task(&self, index: usize, defaults: Defaults) -> Result<Task> {
        self.build(&self.tasks[index], defaults).map_err(|error| self.about(index, error))
    }

    /// An error, said to be about a task.
    pub fn about(&self, index: usize, error: Error) -> Error {
        error.about(format_args!("task {}", quoted(&self.names[index])))
    }

    /// A task's λ, where `default` is what it keeps if it says nothing.
    pub fn lambda(&self, index: usize, default: &Signal) -> Signal {
        let task = &self.tasks[index];
        rule::apply(
            self.model,
            task.lambda.map_or_else(|| default.clone(), Signal::Constant),
            &task.rules,
            |rule| &rule.lambda,
        )
    }

    fn build(&self, task: &Resolved, defaults: Defaults) -> Result<Task> {
        let model = self.model;
        let gamma = match task.gamma {
            Some(gamma) => model.cut_off(gamma.into()),
            None => model.discount(defaults.gamma)?.signal().clone(),
        };
        let reward = match (&task.reward, model.reward(defaults.reward)) {
            (Some(reward), _) | (None, Ok(reward)) => reward.clone(),
            (None, Err(_)) if defaults.reward_optional && defaults.reward.is_none() => 0.0.into(),
            (None, Err(error)) => return Err(error),
        };
        let (reward, gamma) = (
            rule::apply(model, reward, &task.rules, |rule| &rule.reward),
            rule::apply(model, gamma, &task.rules, |rule| &rule.gamma),
        );
        let built = model.task_of(reward, model.discount_of(gamma), defaults.targets)?;
        if task.interest.is_none()
            && defaults.interest.is_none()
            && task.rules.iter().all(|rule| rule.interest.is_none())
        {
            return Ok(built);
        }
        let mut interest = match &task.interest {
            Some(Interest::Table(path)) => model.read_interest(path, self.encoding)?,
            Some(Interest::Constant(interest)) => vec![*interest; model.states.len()],
            None => defaults.interest.map_or_else(|| vec![1.0; model.states.len()], <[f64]>::to_vec),
        };
        for (states, value) in task.rules.iter().filter_map(|rule| Some((&rule.tests.state, rule.interest?)))
        {
            match states {
                Some(states) => states.iter().for_each(|&state| interest[state] = value),
                None => interest.fill(value),
            }
        }
        Ok(built.edit().interest(|state| interest[state]).build()?)
    }
}
