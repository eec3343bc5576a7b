//! Ending early, on an interrupt or at the time limit, with every existing file as it was.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use mdp_core::Progress;

use super::progress::Display;
use super::session::tell;
use super::summary::bound;
use crate::write::discard_drafts;

/// How far the work has come.
#[derive(Default)]
struct Reached {
    fraction: Option<f64>,
    error_bound: Option<f64>,
    /// Whether the answer is being printed, which is not interrupted.
    answered: bool,
}

#[derive(Clone, Default)]
pub(super) struct Stopper(Arc<Mutex<Reached>>);

impl Stopper {
    pub(super) fn start(limit: Option<Duration>, display: &Arc<Display>) -> Self {
        let (this, shown) = (Self::default(), display.clone());
        // Without a handler, an interrupt would only leave a hidden draft behind.
        _ = ctrlc::set_handler(move || exit(&shown, None, 130));
        if let Some(limit) = limit {
            let (reached, display) = (this.0.clone(), display.clone());
            std::thread::spawn(move || {
                std::thread::sleep(limit);
                let Some(reached) = reached.lock().ok().filter(|reached| !reached.answered) else { return };
                let state = match (
                    reached.error_bound.filter(|bound| bound.is_finite()),
                    reached.fraction.filter(|&done| done < 1.0),
                ) {
                    (Some(error_bound), _) => format!(
                        "the best error bound so far, for the states being solved, was {}",
                        bound(error_bound)
                    ),
                    (_, Some(fraction)) => format!(
                        "the current step was {:.0}% done, with no bound proved yet",
                        (100.0 * fraction).floor()
                    ),
                    _ => "no bound had been proved yet".into(),
                };
                let seconds = limit.as_secs_f64();
                exit(
                    &display,
                    Some(format!(
                        "the time limit of {seconds} s was reached; {state}; allow more time, or a larger --tolerance"
                    )),
                    3,
                );
            });
        }
        this
    }

    pub(super) fn hear(&self, progress: Progress) {
        if let Ok(mut reached) = self.0.try_lock() {
            (reached.fraction, reached.error_bound) =
                (progress.fraction.or(reached.fraction), progress.error_bound.or(reached.error_bound));
        }
    }

    /// Lifts the time limit.
    pub(super) fn answered(&self) {
        self.0.lock().iter_mut().for_each(|reached| reached.answered = true);
    }
}

fn exit(display: &Display, message: Option<String>, status: i32) -> ! {
    display.stop();
    discard_drafts();
    message.inspect(|message| tell("error", message));
    std::process::exit(status)
}
