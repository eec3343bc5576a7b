//! What every command shares: reading the model, the clock, progress, and printing the result.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use encoding_rs::Encoding;
use mdp_core::{Distribution, Progress, Watch};

use super::args::{Global, ModelArgs};
use super::json::{Json, Object};
use super::progress::Display;
use crate::error::listed;
use crate::write::Format;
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
    hook: Box<dyn Fn(Progress) -> ControlFlow<()> + Sync>,
    /// The current phase, when it began, and the seconds of each so far.
    clock: Mutex<(Phase, Instant, [f64; 3])>,
    /// Whether standard output carries a table, and so nothing else.
    piping: Mutex<bool>,
}

/// Prints a line to standard error. There is nowhere to report a failure to.
pub(super) fn tell(kind: &str, message: &str) {
    _ = writeln!(io::stderr(), "{kind}: {message}");
}

impl Session {
    pub(super) fn new(global: Global) -> Self {
        let display = Arc::new(Display::start());
        let shown = display.clone();
        let hook = Box::new(move |progress: Progress| {
            shown.show(progress.activity, progress.fraction);
            ControlFlow::Continue(())
        });
        let clock = Mutex::new((Phase::Read, Instant::now(), [0.0; 3]));
        Self { json: global.json, encoding: global.encoding, display, hook, clock, piping: Mutex::new(false) }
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
        Model::read(&args.model, &self.read_options(args))
    }

    pub(super) fn read_options(&self, args: &ModelArgs) -> ReadOptions {
        ReadOptions {
            terminal: args.terminal.clone(),
            terminal_dead_ends: args.terminal_dead_ends,
            normalize: args.normalize,
            ignore_gamma_column: args.ignore_gamma_column,
            allow_gamma_above_one: args.allow_gamma_above_one,
            encoding: self.encoding,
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
        let Some(output) = output else { return Ok(()) };
        Format::of(output)?;
        if output == Path::new("-") {
            *self.piping.lock().expect("the flag is never poisoned") = true;
            return if self.json {
                Err(Error::input("--json and -o - both need standard output; drop one"))
            } else {
                Ok(())
            };
        }
        let target = output.canonicalize().ok();
        if target.is_some() && inputs.into_iter().flatten().any(|input| input.canonicalize().ok() == target) {
            return Err(Error::in_file(
                output,
                "this is also an input, and would be overwritten; choose another output",
            ));
        }
        crate::write::Destination::create_file(output).map(drop)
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
        } else if ignored.is_empty() {
            write!(out, "{}", summary())
        } else {
            writeln!(out, "{}\nColumns not read: {}", summary(), listed(ignored))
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
