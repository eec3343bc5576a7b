//! `mdp eval` and `mdp solve`.

use std::path::Path;

use mdp_core::{Distribution, Sense, Task, Tolerance};
use mdp_discount::{Objective, Solver};
use mdp_horizon::{Horizon, Keep};

use super::answer::{Answer, States};
use super::answer_file::AnswerFile;
use super::args::{Method, Question};
use super::session::{Phase, Session};
use super::summary::counted;
use crate::error::listed;
use crate::{Error, Model, PolicySource, Result};

#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    Eval { policy: Option<&'a Path> },
    Solve { minimize: bool },
}

/// The options of a question, resolved against its model.
pub(super) struct Asker<'a> {
    pub(super) session: &'a Session,
    pub(super) question: &'a Question,
    pub(super) model: &'a Model,
    sense: Sense,
    tolerance: Option<Tolerance>,
    targets: Vec<usize>,
    start: Option<Distribution>,
    final_values: Option<Vec<f64>>,
}

pub(super) fn run(session: &Session, question: &Question, role: Role) -> Result<()> {
    let policy_path = if let Role::Eval { policy } = role { policy } else { None };
    let inputs = [
        Some(&*question.model.model),
        policy_path,
        question.start.as_deref().map(Path::new),
        question.final_value.as_deref(),
    ];
    session.check_output(question.output.as_deref(), inputs)?;
    let model = session.read_model(&question.model)?;
    let asker = Asker::new(session, question, &model, role)?;
    let task = asker.own_task()?;
    let policy = matches!(role, Role::Eval { .. })
        .then(|| PolicySource::read(&model, policy_path, session.encoding))
        .transpose()?;

    let mut answer = asker.answer(&task, policy.as_ref())?;
    session.enter(Phase::Write);
    if let (Some(path), Some(states)) = (&question.output, &answer.states) {
        let mut file = AnswerFile::create(path, &model, None)?;
        file.push(states)?;
        file.finish()?;
        answer.states.take_if(|_| session.json);
    }
    session.print(&model.ignored, || answer.json(&model), || answer.summary(&model))
}

impl<'a> Asker<'a> {
    fn new(session: &'a Session, question: &'a Question, model: &'a Model, role: Role) -> Result<Self> {
        let named = question.reach.iter().chain(&question.until).map(|name| model.states_named(name));
        Ok(Self {
            session,
            question,
            model,
            sense: if let Role::Solve { minimize: true } = role { Sense::Minimize } else { Sense::Maximize },
            tolerance: question.tolerance.map(|error| Tolerance::Absolute(error).checked()).transpose()?,
            targets: named.collect::<Result<Vec<_>>>()?.concat(),
            start: session.read_start(model, question.start.as_deref())?,
            final_values: question
                .final_value
                .as_ref()
                .map(|path| model.read_values(path, session.encoding))
                .transpose()?,
        })
    }

    /// The option that rules out a discount, if one was given.
    fn undiscounted(&self) -> Option<&'static str> {
        let question = self.question;
        [
            (!question.reach.is_empty(), "--reach"),
            (!question.until.is_empty(), "--until"),
            (question.average, "--average"),
        ]
        .into_iter()
        .find_map(|(given, name)| given.then_some(name))
    }

    /// Checks that there is a discount where the objective needs one, and none where it takes none.
    pub(super) fn check_objective(&self, gamma: Option<f64>, has_own: bool) -> Result<()> {
        let name = &self.model.name;
        match self.undiscounted() {
            Some(option) if gamma.is_some() => {
                Err(Error::input(format!("{option} takes no discount; drop --gamma")))
            }
            Some(option) if has_own => Err(Error::input(format!(
                "{option} takes no discount, and {name} has a gamma column; add --ignore-gamma-column"
            ))),
            None if gamma.is_none() && !has_own && self.question.horizon.is_none() => {
                Err(Error::input(format!(
                    "{name} has no gamma column, so say what to add up: --gamma G (1 for the total reward), --horizon H, --reach X, --until X or --average"
                )))
            }
            _ => Ok(()),
        }
    }

    /// The task that the model and the options make.
    fn own_task(&self) -> Result<Task> {
        let (model, args) = (self.model, &self.question.model);
        self.check_objective(args.gamma, model.columns.gamma.is_some())?;
        let reward = if self.question.reach.is_empty() {
            model.reward(args.reward.as_deref())?.clone()
        } else {
            0.0.into()
        };
        model.task_of(reward, model.discount(args.gamma)?, &self.targets)
    }

    /// Evaluates the policy, or solves if there is none.
    pub(super) fn answer(&self, task: &Task, policy: Option<&PolicySource>) -> Result<Answer> {
        let states = match self.question.horizon {
            Some(steps) => self.within_horizon(task, policy, steps),
            None => self.without_horizon(task, policy),
        }?;
        self.complete(states, policy.is_none())
    }

    pub(super) fn complete(&self, states: States, optimal: bool) -> Result<Answer> {
        let expected = self
            .start
            .as_ref()
            .map(|start| states.values.expected(start))
            .transpose()
            .map_err(|error| self.model.explain(error))?;
        let bounds = [
            Some(states.values.error_bound()),
            expected.map(|expected| expected.error_bound),
            states.plan.as_ref().map(|plan| plan.error_bound_of_all_stages()),
        ];
        let error_bound = bounds.into_iter().flatten().fold(0.0, f64::max);
        if let Some(tolerance) = self.question.tolerance.filter(|&tolerance| error_bound > tolerance) {
            return Err(mdp_core::Error::NotCertified { bound: error_bound, tolerance }.into());
        }
        let bias_error_bound = states.bias.as_ref().map(|bias| bias.error_bound());
        Ok(Answer {
            meaning: self.meaning(optimal),
            expected,
            error_bound,
            bias_error_bound,
            states: Some(states),
        })
    }

    fn within_horizon(&self, task: &Task, policy: Option<&PolicySource>, steps: usize) -> Result<States> {
        let mut horizon = Horizon::new(task, steps).sense(self.sense).watch(self.session.watch());
        if let Some(tolerance) = self.tolerance {
            horizon = horizon.tolerance(tolerance);
        }
        if let Some(values) = &self.final_values {
            horizon = horizon.final_values(values);
        }
        if !self.question.reach.is_empty() {
            horizon = horizon.reach(&self.targets);
        }
        let schedule =
            policy.map(|policy| policy.schedule(self.model, task, &self.targets, steps)).transpose()?;
        self.session.enter(Phase::Compute);
        let states_of = |first: &mdp_horizon::Evaluation| {
            let action_values = self.question.q_values.then(|| first.action_values()).transpose()?;
            Ok(States { action_values, ..States::new((**first).clone()) })
        };
        let found = match schedule {
            Some(schedule) => horizon.evaluate(schedule).and_then(|found| states_of(&found)),
            None => {
                let written = self.question.output.is_some();
                horizon.plan_keeping(if written { Keep::Everything } else { Keep::FirstStage }).and_then(
                    |plan| {
                        let states = states_of(&plan)?;
                        Ok(States {
                            policy: plan.policy(0).cloned(),
                            plan: written.then_some(plan),
                            ..states
                        })
                    },
                )
            }
        };
        found.map_err(|error| self.model.explain(error))
    }

    pub(super) fn solver(&self) -> Solver<'a> {
        let objective = match self.undiscounted() {
            Some("--reach") => Objective::Reach(self.targets.clone()),
            Some("--until") => Objective::Until(self.targets.clone()),
            _ => Objective::Total,
        };
        let method = match self.question.method {
            Method::Auto => mdp_discount::Method::Automatic,
            Method::ValueIteration => mdp_discount::Method::ValueIteration,
            Method::PolicyIteration => mdp_discount::Method::PolicyIteration,
        };
        let solver =
            Solver::new().objective(objective).sense(self.sense).method(method).watch(self.session.watch());
        if let Some(tolerance) = self.tolerance { solver.tolerance(tolerance) } else { solver }
    }

    fn without_horizon(&self, task: &Task, policy: Option<&PolicySource>) -> Result<States> {
        let (solver, policy) =
            (self.solver(), policy.map(|policy| policy.policy(self.model, task, &self.targets)).transpose()?);
        self.session.enter(Phase::Compute);
        let found = match &policy {
            _ if self.question.average => self.average(&solver, task, policy.as_ref()),
            Some(policy) => solver.evaluate(task, policy).and_then(|found| self.states_of(&found)),
            None => solver.solve(task).and_then(|best| {
                Ok(States { policy: Some(best.policy().clone()), ..self.states_of(&best)? })
            }),
        };
        found.map_err(|error| self.model.explain(error))
    }

    pub(super) fn states_of(&self, found: &mdp_discount::Evaluation) -> mdp_core::Result<States> {
        let action_values = self.question.q_values.then(|| found.action_values()).transpose()?;
        Ok(States { action_values, ..States::new((**found).clone()) })
    }

    fn average(
        &self,
        solver: &Solver,
        task: &Task,
        policy: Option<&mdp_core::Policy>,
    ) -> mdp_core::Result<States> {
        let average = policy
            .map_or_else(|| solver.solve_average(task), |policy| solver.evaluate_average(task, policy))?;
        let bias = match solver.bias(&average) {
            Err(error @ (mdp_core::Error::NotCertified { .. } | mdp_core::Error::Overflow)) => {
                self.session.note(&format!("the gain is certified, but the bias is left out: {error}"));
                None
            }
            other => Some(other?),
        };
        Ok(States {
            bias,
            policy: policy.is_none().then(|| average.policy().clone()),
            ..States::new((*average).clone())
        })
    }

    fn meaning(&self, optimal: bool) -> String {
        let question = self.question;
        let who = match (optimal, self.sense) {
            (false, _) => "The policy's",
            (true, Sense::Maximize) => "Highest",
            (true, Sense::Minimize) => "Lowest",
        };
        let what = match self.undiscounted() {
            Some("--reach") => format!("probability of reaching {}", listed(&question.reach)),
            Some("--until") => format!("expected reward until {}", listed(&question.until)),
            Some(_) => "long-run reward per step".into(),
            None => "expected return".into(),
        };
        format!(
            "{who} {what}{}",
            question.horizon.map_or_else(String::new, |steps| format!(" in {}", counted(steps, "step")))
        )
    }
}
