//! A progress bar, on a terminal and once the work has taken a second.

use std::io::IsTerminal;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

/// What is being done, and the share of it that is done.
type Status = (&'static str, Option<f64>);

pub(super) struct Display {
    status: Arc<Mutex<Status>>,
    painter: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

impl Display {
    pub(super) fn start() -> Self {
        let status = Arc::new(Mutex::new(("reading", None)));
        let painter = std::io::stderr().is_terminal().then(|| {
            let ((stop, stopped), status) = (mpsc::channel(), status.clone());
            (stop, std::thread::spawn(move || paint(&status, &stopped)))
        });
        Self { status, painter: Mutex::new(painter) }
    }

    pub(super) fn show(&self, activity: &'static str, fraction: Option<f64>) {
        if let Ok(mut status) = self.status.try_lock() {
            *status = (activity, fraction);
        }
    }

    /// Clears the bar, for good.
    pub(super) fn stop(&self) {
        if let Some((stop, painter)) = self.painter.lock().ok().and_then(|mut painter| painter.take()) {
            drop(stop);
            _ = painter.join();
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.stop();
    }
}

fn paint(status: &Mutex<Status>, stopped: &mpsc::Receiver<()>) {
    const STEPS: f64 = 1000.0;
    let (started, mut bar, mut wait) = (Instant::now(), None, Duration::from_secs(1));
    while stopped.recv_timeout(wait) == Err(RecvTimeoutError::Timeout) {
        let Ok((activity, fraction)) = status.lock().map(|status| *status) else { break };
        let template = if fraction.is_some() {
            "{msg} [{bar:30}] {percent}% {elapsed}"
        } else {
            "{msg} {spinner} {elapsed}"
        };
        let bar = bar.get_or_insert_with(|| ProgressBar::new(STEPS as u64).with_elapsed(started.elapsed()));
        bar.set_style(
            ProgressStyle::with_template(template).expect("the template is valid").progress_chars("=> "),
        );
        bar.set_message(activity);
        bar.set_position((fraction.unwrap_or(0.0) * STEPS) as u64);
        bar.tick();
        wait = Duration::from_millis(100);
    }
    bar.inspect(|bar| bar.finish_and_clear());
}
