//! `mdp eval` and `mdp solve`.

use std::path::Path;

use mdp_core::{Distribution, Policy, Sense, Task, Tolerance, Values};
use mdp_discount::{Objective, Solver};
use mdp_horizon::{Horizon, Keep, Plan};

use super::answer::{Answer, States};
use super::answer_file::AnswerFile;
use super::args::{Method, Question};
use super::session::{Phase, Session};
use super::summary::counted;
use super::thin::Thin;
use crate::error::listed;
use crate::{Error, Model, PolicySource, Result, Timeline};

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
    pub(super) targets: Vec<usize>,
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
        question.tasks.as_deref(),
    ];
    session.check_output(question.output.as_deref(), inputs)?;
    let model = session.read_model(&question.model)?;
    let asker = Asker::new(session, question, &model, role)?;
    if let Some(path) = &question.tasks {
        return super::many::run(&asker, path, role);
    }
    let timeline = asker.own_timeline()?;
    let policy = matches!(role, Role::Eval { .. })
        .then(|| PolicySource::read(&model, policy_path, session.encoding))
        .transpose()?;

    let mut answer = asker.answer(&timeline, policy.as_ref())?;
    session.enter(Phase::Write);
    session.draw(|page| super::pictures::answer(page, &model, None, &answer));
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

    /// The task that the model and the options make, at each stage.
    fn own_timeline(&self) -> Result<Timeline<'_>> {
        let args = &self.question.model;
        self.check_objective(args.gamma, self.model.columns.gamma.is_some())?;
        let make = |model: &Model| {
            let reward = if self.question.reach.is_empty() {
                model.reward(args.reward.as_deref())?.clone()
            } else {
                0.0.into()
            };
            model.task_of(reward, model.discount(args.gamma)?, &self.targets)
        };
        match self.question.horizon {
            Some(steps) => Timeline::new(self.model, steps, self.start.as_ref(), make),
            None => Ok(Timeline::constant(&make(self.model)?)),
        }
    }

    /// Evaluates the policy, or solves if there is none.
    pub(super) fn answer(&self, timeline: &Timeline, policy: Option<&PolicySource>) -> Result<Answer> {
        let states = match self.question.horizon {
            Some(steps) => self.within_horizon(timeline, policy, steps),
            None => self.without_horizon(timeline.usual(), policy),
        }?;
        self.complete(states, policy.is_none())
    }

    pub(super) fn complete(&self, states: States, optimal: bool) -> Result<Answer> {
        let answer = Answer::new(self.meaning(optimal), states, self.start.as_ref())
            .map_err(|error| self.model.explain(error))?;
        match self.question.tolerance.filter(|&tolerance| answer.error_bound > tolerance) {
            Some(tolerance) => {
                Err(mdp_core::Error::NotCertified { bound: answer.error_bound, tolerance }.into())
            }
            None => Ok(answer),
        }
    }

    fn has_counts(&self) -> bool {
        self.model.columns.count.is_some() && self.model.changed_stages().is_empty()
    }

    /// How much of a policy's path is thin, if the model has counts.
    fn thin(
        &self,
        task: &Task,
        evaluate: impl Fn(&Task) -> mdp_core::Result<Values>,
    ) -> mdp_core::Result<Option<Thin>> {
        let counts = self.model.columns.count.as_ref().filter(|_| self.has_counts());
        counts
            .map(|counts| {
                Thin::of(
                    task,
                    &counts.pair_sums(task.dynamics()),
                    self.question.thin,
                    self.start.as_ref(),
                    evaluate,
                )
            })
            .transpose()
    }

    fn within_horizon(
        &self,
        timeline: &Timeline,
        policy: Option<&PolicySource>,
        steps: usize,
    ) -> Result<States> {
        let mut horizon = timeline.horizon(steps).sense(self.sense).watch(self.session.watch());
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
            policy.map(|policy| policy.schedule(self.model, timeline, &self.targets, steps)).transpose()?;
        self.session.enter(Phase::Compute);
        let states_of = |first: &mdp_horizon::Evaluation, schedule: &mdp_core::Schedule| {
            let action_values = self.question.q_values.then(|| first.action_values()).transpose()?;
            let thin = self.thin(timeline.usual(), |task| {
                Ok((*Horizon::new(task, steps).watch(self.session.watch()).evaluate(schedule)?).clone())
            })?;
            Ok(States { action_values, thin, ..States::new((**first).clone()) })
        };
        let keep = match self.question.output {
            Some(_) => Keep::Everything,
            None if self.has_counts() => Keep::Policies,
            None => Keep::FirstStage,
        };
        let planned = |plan: Plan| {
            let states = states_of(&plan, plan.schedule())?;
            Ok(States {
                policy: plan.policy(0).cloned(),
                plan: (keep == Keep::Everything).then_some(plan),
                ..states
            })
        };
        let found = match schedule {
            Some(schedule) => horizon.evaluate(&schedule).and_then(|found| states_of(&found, &schedule)),
            None => horizon.plan_keeping(keep).and_then(planned),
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
        let with_thin = |states: States| {
            let followed = policy.as_ref().or(states.policy.as_ref()).expect("a policy was given or found");
            let thin = self.thin(task, |task| {
                Ok(Solver::new().watch(self.session.watch()).evaluate(task, followed)?.into_values())
            })?;
            Ok(States { thin, ..states })
        };
        found.and_then(with_thin).map_err(|error| self.model.explain(error))
    }

    fn states_of(&self, found: &mdp_discount::Evaluation) -> mdp_core::Result<States> {
        let action_values = self.question.q_values.then(|| found.action_values()).transpose()?;
        Ok(States { action_values, ..States::new((**found).clone()) })
    }

    fn average(&self, solver: &Solver, task: &Task, policy: Option<&Policy>) -> mdp_core::Result<States> {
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
        let who = if self.has_counts() {
            format!("The model's prediction of {}{}", if optimal { "the " } else { "" }, who.to_lowercase())
        } else {
            who.into()
        };
        format!(
            "{who} {what}{}",
            question.horizon.map_or_else(String::new, |steps| format!(" in {}", counted(steps, "step")))
        )
    }
}
