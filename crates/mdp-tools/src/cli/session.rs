//! What every command shares: reading the model, the clock, progress, and printing the result.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use encoding_rs::Encoding;
use mdp_core::{Distribution, Progress, Watch};

use super::args::{Global, ModelArgs};
use super::json::{Json, Object};
use super::progress::Display;
use super::stop::Stopper;
use crate::error::{listed, lookalikes, printable};
use crate::report::Page;
use crate::table::{Schema, parts};
use crate::write::{Destination, Format};
use crate::{Error, Model, ReadOptions, Result};

/// The parts that a command's time is divided into.
#[derive(Clone, Copy)]
pub(super) enum Phase {
    /// Parsing and validating.
    Read,
    Compute,
    Write,
}

pub(super) struct Session {
    pub(super) json: bool,
    pub(super) encoding: Option<&'static Encoding>,
    display: Arc<Display>,
    stopper: Stopper,
    report: Option<(PathBuf, Mutex<Page>)>,
    /// The files that will be written.
    outputs: Mutex<Vec<PathBuf>>,
    hook: Box<dyn Fn(Progress) -> ControlFlow<()> + Sync>,
    /// The current phase, when it began, and the seconds of each so far.
    clock: Mutex<(Phase, Instant, [f64; 3])>,
    /// Whether standard output carries a table, and so nothing else.
    piping: Mutex<bool>,
}

/// Prints a line to standard error. There is nowhere to report a failure to.
pub(super) fn tell(kind: &str, message: &str) {
    let style = if kind == "error" { AnsiColor::Red } else { AnsiColor::Yellow }.on_default().bold();
    _ = writeln!(anstream::stderr(), "{style}{kind}:{style:#} {}", printable(message));
}

impl Session {
    pub(super) fn new(global: Global, report: Option<PathBuf>) -> Self {
        let display = Arc::new(Display::start());
        let stopper = Stopper::start(global.time_limit, &display);
        let (shown, told) = (display.clone(), stopper.clone());
        let hook = Box::new(move |progress: Progress| {
            shown.show(progress.activity, progress.fraction);
            told.hear(progress);
            ControlFlow::Continue(())
        });
        let clock = Mutex::new((Phase::Read, Instant::now(), [0.0; 3]));
        Self {
            json: global.json,
            encoding: global.encoding,
            display,
            stopper,
            hook,
            clock,
            outputs: Mutex::default(),
            report: report.map(|path| (path, Mutex::default())),
            piping: Mutex::new(false),
        }
    }

    pub(super) fn watch(&self) -> Watch<'_> {
        Watch::new(&*self.hook)
    }

    /// Charges the time from now on to `phase`, and returns the phase that ends.
    pub(super) fn enter(&self, phase: Phase) -> Phase {
        self.display.show(["reading", "computing", "writing"][phase as usize], None);
        let (current, since, seconds) = &mut *self.clock.lock().expect("the clock is never poisoned");
        seconds[*current as usize] += std::mem::replace(since, Instant::now()).elapsed().as_secs_f64();
        std::mem::replace(current, phase)
    }

    /// Does some work in another phase.
    pub(super) fn during<R>(&self, phase: Phase, work: impl FnOnce() -> R) -> R {
        let before = self.enter(phase);
        let result = work();
        self.enter(before);
        result
    }

    pub(super) fn read_model(&self, args: &ModelArgs) -> Result<Model> {
        let (reward_file, labels) = (args.reward_file.clone(), args.labels.clone());
        for output in self.outputs.lock().expect("the list is never poisoned").iter() {
            check_distinct(output, [reward_file.as_deref(), labels.as_deref()])?;
        }
        let model =
            Model::read(&args.model, &ReadOptions { reward_file, labels, ..self.read_options(args) })?;
        self.note_lookalikes(&model);
        Ok(model)
    }

    pub(super) fn note_lookalikes(&self, model: &Model) {
        lookalikes(&model.states, &model.actions)
            .iter()
            .for_each(|remark| tell("note", &format!("{}: {remark}", model.name)));
    }

    pub(super) fn read_options(&self, args: &ModelArgs) -> ReadOptions {
        ReadOptions {
            terminal: args.terminal.clone(),
            terminal_dead_ends: args.terminal_dead_ends,
            normalize: args.normalize,
            ignore_gamma_column: args.ignore_gamma_column,
            allow_gamma_above_one: args.allow_gamma_above_one,
            encoding: self.encoding,
            ..ReadOptions::default()
        }
    }

    /// The start that was named, or else the model's own.
    pub(super) fn read_start(&self, model: &Model, start: Option<&str>) -> Result<Option<Distribution>> {
        start.map_or(Ok(model.start.clone()), |start| {
            model.read_start(start, self.encoding).map(Some).map_err(|error| error.about("--start"))
        })
    }

    /// Refuses, before any work is done, an output of an unknown format or one that is also an input.
    pub(super) fn check_output<'a>(
        &self,
        output: Option<&Path>,
        inputs: impl IntoIterator<Item = Option<&'a Path>>,
    ) -> Result<()> {
        output.map(Format::of).transpose()?;
        self.claim(output, inputs)
    }

    /// [`check_output`](Self::check_output) for a model, which has more formats.
    pub(super) fn check_model_output<'a>(
        &self,
        output: &Path,
        inputs: impl IntoIterator<Item = Option<&'a Path>>,
    ) -> Result<()> {
        Model::check_extension(output)?;
        self.claim(Some(output), inputs)
    }

    fn claim<'a>(
        &self,
        output: Option<&Path>,
        inputs: impl IntoIterator<Item = Option<&'a Path>>,
    ) -> Result<()> {
        let inputs: Vec<Option<&Path>> = inputs.into_iter().collect();
        if let Some((report, _)) = &self.report {
            check_distinct(report, inputs.iter().copied())?;
            Destination::create_file(report)?;
        }
        let Some(output) = output else { return Ok(()) };
        if output == Path::new("-") {
            *self.piping.lock().expect("the flag is never poisoned") = true;
            return if self.json {
                Err(Error::input("--json and -o - both need standard output; drop one"))
            } else {
                Ok(())
            };
        }
        check_distinct(output, inputs)?;
        self.outputs.lock().expect("the list is never poisoned").push(output.into());
        Destination::create_file(output).map(drop)
    }

    pub(super) fn has_report(&self) -> bool {
        self.report.is_some()
    }

    /// Adds to the report, if there is one.
    pub(super) fn draw<R>(&self, draw: impl FnOnce(&mut Page) -> R) -> Option<R> {
        let (_, page) = self.report.as_ref()?;
        Some(self.during(Phase::Write, || draw(&mut page.lock().expect("the page is never poisoned"))))
    }

    /// Prints the JSON object or the summary, with the columns of `model` that were not read.
    pub(super) fn print<'a>(
        &self,
        ignored: &[String],
        object: impl FnOnce() -> Object<'a>,
        summary: impl FnOnce() -> String,
    ) -> Result<()> {
        self.enter(Phase::Write);
        self.display.stop();
        self.stopper.answered();
        let summary = (!self.json || self.has_report()).then(summary).unwrap_or_default();
        if let Some((path, _)) = &self.report {
            let page = self.draw(|page| page.finish(&summary)).unwrap_or_default();
            Destination::written(path, |out| out.write_all(page.as_bytes()))?.place()?;
        }
        let piping = *self.piping.lock().expect("the flag is never poisoned");
        let mut out: BufWriter<Box<dyn Write>> = BufWriter::with_capacity(
            1 << 16,
            if piping { Box::new(io::stderr()) } else { Box::new(io::stdout().lock()) },
        );
        let written = if self.json {
            let [read, compute, write] = self.clock.lock().expect("the clock is never poisoned").2;
            let object = object()
                .maybe("ignored_columns", (!ignored.is_empty()).then(|| Json::list(ignored.iter().cloned())));
            let object = object.with(
                "seconds",
                Object::new().with("read", read).with("compute", compute).with("write", write),
            );
            serde_json::to_writer(&mut out, &Json::from(object))
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out))
        } else {
            let (headline, rest) = summary.split_at(summary.find('\n').unwrap_or(0));
            let is_plain = piping || AutoStream::choice(&io::stdout()) == ColorChoice::Never;
            let bold = if is_plain { Style::new() } else { Style::new().bold() };
            let unread = (!ignored.is_empty()).then(|| format!("\nColumns not read: {}\n", listed(ignored)));
            write!(out, "{bold}{headline}{bold:#}{rest}{}", unread.unwrap_or_default())
        };
        written
            .and_then(|()| out.flush())
            .map_err(|source| Error::Output { target: "standard output".into(), source })
    }

    /// Prints a note to standard error.
    pub(super) fn note(&self, message: &str) {
        self.display.stop();
        tell("note", message);
    }
}

fn check_distinct<'a>(output: &Path, inputs: impl IntoIterator<Item = Option<&'a Path>>) -> Result<()> {
    let target = output.canonicalize().ok();
    let is_target = |input: PathBuf| crate::source::without_sheet(&input).0.canonicalize().ok() == target;
    let files = |input| parts(input, &Schema::default()).unwrap_or_default();
    if target.is_some() && inputs.into_iter().flatten().flat_map(files).any(is_target) {
        return Err(Error::in_file(
            output,
            "this is also an input, and would be overwritten; choose another output",
        ));
    }
    Ok(())
}
