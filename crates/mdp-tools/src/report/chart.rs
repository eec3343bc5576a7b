//! Charts of one number against another.

use maud::{Markup, html};

use super::COLOURS;
use crate::cli::summary::rough;

/// The most points that are drawn of one series.
const MOST_POINTS: usize = 1000;
/// The left, right, top and bottom of the plot, within a picture of 480 by 300.
const FRAME: (f64, f64, f64, f64) = (68.0, 446.0, 26.0, 254.0);

type Point = (f64, f64);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mark {
    Line,
    Dots,
    /// An upright line from zero.
    Stems,
}

pub(crate) struct Chart {
    names: [&'static str; 2],
    mark: Mark,
    logarithmic: [bool; 2],
    series: Vec<(String, Vec<Point>)>,
    undrawn: usize,
}

impl Chart {
    pub(crate) fn new(x: &'static str, y: &'static str, mark: Mark) -> Self {
        Self { names: [x, y], mark, logarithmic: [false; 2], series: Vec::new(), undrawn: 0 }
    }

    /// Says which axes are logarithmic, before any series is added.
    pub(crate) fn logarithmic(self, x: bool, y: bool) -> Self {
        Self { logarithmic: [x, y], ..self }
    }

    pub(crate) fn series(mut self, name: &str, points: impl IntoIterator<Item = Point>) -> Self {
        let scaled = |axis: usize, value: f64| if self.logarithmic[axis] { value.log10() } else { value };
        let mut points: Vec<Point> = points.into_iter().map(|(x, y)| (scaled(0, x), scaled(1, y))).collect();
        let given = points.len();
        points.retain(|(x, y)| x.abs() < 1e300 && y.abs() < 1e300);
        self.undrawn += given - points.len();
        let runs = points.chunks(points.len().div_ceil(MOST_POINTS).max(1));
        let thinned = match self.mark {
            Mark::Stems => {
                runs.map(|run| (run[run.len() / 2].0, run.iter().map(|point| point.1).sum())).collect()
            }
            _ => runs.map(|run| run[0]).chain(points.last().copied()).collect(),
        };
        self.series.push((name.into(), thinned));
        self
    }

    pub(super) fn draw(&self, title: &str) -> Markup {
        let (left, right, top, bottom) = FRAME;
        let all = || self.series.iter().flat_map(|series| &series.1);
        let x = Axis::new(all().map(|point| point.0), self.logarithmic[0], (left, right));
        let y = Axis::new(
            all().map(|point| point.1).chain((self.mark == Mark::Stems).then_some(0.0)),
            self.logarithmic[1],
            (bottom, top),
        );
        let path = |points: &[Point]| {
            let step = |(index, point): (usize, &Point)| match (self.mark, x.place(point.0), y.place(point.1))
            {
                (Mark::Line, x, y) if index > 0 => format!("L{x:.1} {y:.1}"),
                (Mark::Stems, across, up) => format!("M{across:.1} {:.1}V{up:.1}", y.place(0.0)),
                (_, x, y) => format!("M{x:.1} {y:.1}h0"),
            };
            points.iter().enumerate().map(step).collect::<String>()
        };
        let (width, cap) = match self.mark {
            Mark::Line => (2.0, "round"),
            Mark::Dots => (5.0, "round"),
            Mark::Stems => ((200.0 / all().count() as f64).clamp(1.0, 8.0), "butt"),
        };
        html! {
                    svg viewBox="0 0 480 300" role="img" aria-label=(title) {
                        @for (place, label) in y.ticks() {
                            path d=(format!("M{left} {place:.1}H{right}")) stroke="#e1e5ea" {}
                            text x=(left - 6.0) y=(format!("{:.1}", place + 5.0)) text-anchor="end" { (label) }
                        }
                        @for (place, label) in x.ticks() {
                            path d=(format!("M{place:.1} {bottom}v5")) stroke="#55606e" {}
                            text x=(format!("{place:.1}")) y=(bottom + 20.0) text-anchor="middle" { (label) }
                        }
                        path d=(format!("M{left} {bottom}H{right}")) stroke="#55606e" {}
                        text x=(left.midpoint(right)) y="295" text-anchor="middle" { (self.names[0]) }
                        text x="4" y="13" { (self.names[1]) }
                        // The first line is thicker, so that it shows where the second runs along it.
        @for (index, ((_, points), colour)) in self.series.iter().zip(COLOURS).enumerate() {
        @let width = if index == 0 && self.series.len() > 1 { 2.0 * width } else { width };
                            path d=(path(points)) fill="none" stroke=(colour) stroke-width=(width) stroke-linecap=(cap) stroke-linejoin="round" {}
                        }
                    }
                    ul.key {
                        @for ((name, _), colour) in self.series.iter().zip(COLOURS).filter(|(series, _)| !series.0.is_empty()) {
                            li { i style=(format!("background:{colour}")) {} (name) }
                        }
                    }
                    @if self.undrawn > 0 { p { "Not drawn, being infinite or off the scale: " (self.undrawn) } }
                }
    }
}

struct Axis {
    low: f64,
    high: f64,
    step: f64,
    logarithmic: bool,
    ends: (f64, f64),
}

impl Axis {
    fn new(values: impl Iterator<Item = f64>, logarithmic: bool, ends: (f64, f64)) -> Self {
        let range = values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = match range.unwrap_or((0.0, 1.0)) {
            (low, high) if high - low > 1e-4 * high.abs().max(low.abs()) + 1e-290 => (low, high),
            (0.0, _) => (0.0, 1.0),
            (low, high) => (low - low.abs() / 10.0, high + high.abs() / 10.0),
        };
        let (least, unit) = ((high - low) / 5.0, 10_f64.powf(((high - low) / 5.0).log10().floor()));
        let step = [1.0, 2.0, 5.0]
            .map(|multiple| multiple * unit)
            .into_iter()
            .find(|&step| step >= least)
            .unwrap_or(10.0 * unit);
        let step = if logarithmic { step.max(1.0) } else { step };
        Self {
            low: (low / step + 1e-9).floor() * step,
            high: (high / step - 1e-9).ceil() * step,
            step,
            logarithmic,
            ends,
        }
    }

    fn place(&self, value: f64) -> f64 {
        self.ends.0
            + (self.ends.1 - self.ends.0) * ((value - self.low) / (self.high - self.low).max(self.step))
    }

    fn ticks(&self) -> impl Iterator<Item = (f64, String)> {
        let (first, last) = ((self.low / self.step).round() as i64, (self.high / self.step).round() as i64);
        (first..=last).map(|index| index as f64 * self.step).map(|value| {
            let number = if self.logarithmic { 10_f64.powf(value) } else { value };
            let is_long = number.abs() >= 1e6 && number.abs() < 1e10;
            (self.place(value), if is_long { format!("{:e}", number.round()) } else { rough(number) })
        })
    }
}
