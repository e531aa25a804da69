//! The values that one literal may take, in three forms: source text, a number, and a coordinate for the search.
//!
//! The number of a listed choice is its index. Coordinates run from 0 to 1, and each discrete value owns a cell.

use super::number::{Number, float_text};

/// The number of a value that the domain cannot name, such as a choice that is no longer listed.
const UNKNOWN: f64 = f64::NEG_INFINITY;
/// How far outside its range a value is placed at most, so that it informs the model without stretching it.
const OVERHANG: f64 = 0.25;

#[derive(Debug)]
pub enum Domain {
    /// Both bounds are included.
    Range {
        low: f64,
        high: f64,
        log: bool,
        integer: bool,
    },
    /// Listed numbers with their text, in rising order, where neighbours are likely to behave alike.
    Steps(Vec<(f64, String)>),
    Choices(Vec<String>),
}

impl Domain {
    pub fn is_ordered(&self) -> bool {
        !matches!(self, Self::Choices(_))
    }

    /// The first and last value, if the values are consecutive integers.
    pub fn discrete(&self) -> Option<(f64, f64)> {
        match self {
            Self::Range { low, high, integer, .. } => integer.then_some((*low, *high)),
            Self::Steps(steps) => Some((0.0, steps.len() as f64 - 1.0)),
            Self::Choices(choices) => Some((0.0, choices.len() as f64 - 1.0)),
        }
    }

    pub fn read(&self, text: &str) -> f64 {
        let number = || Number::parse(text).map(|number| number.value);
        let value = match self {
            Self::Range { .. } => number(),
            Self::Steps(steps) => number().and_then(|n| steps.iter().position(|step| step.0 == n)).map(|at| at as f64),
            Self::Choices(choices) => choices.iter().position(|choice| choice == text).map(|at| at as f64),
        };
        value.unwrap_or(UNKNOWN)
    }

    /// The text of a value that [`Self::value`] or [`Self::rounded`] gave.
    pub fn write(&self, value: f64) -> String {
        match self {
            Self::Range { integer: true, .. } => (value as i64).to_string(),
            // Adding zero turns -0.0 into 0.0.
            Self::Range { .. } => float_text(value + 0.0),
            Self::Steps(steps) => steps[value as usize].1.clone(),
            Self::Choices(choices) => choices[value as usize].clone(),
        }
    }

    pub fn coordinate(&self, value: f64) -> f64 {
        let (start, width) = self.axis();
        let scaled = if self.is_log() { value.max(0.0).ln() } else { value };
        ((scaled - start) / width).clamp(-OVERHANG, 1.0 + OVERHANG)
    }

    /// The domain's nearest value to `coordinate`.
    pub fn value(&self, coordinate: f64) -> f64 {
        let (start, width) = self.axis();
        let scaled = start + coordinate * width;
        let value = if self.is_log() { scaled.exp() } else { scaled };
        let (low, high) = self.bounds();
        if self.discrete().is_some() { value.round() } else { value }.clamp(low, high)
    }

    /// Like [`Self::value`], with only the digits needed to stay within `tolerance` of `coordinate`.
    pub fn rounded(&self, coordinate: f64, tolerance: f64) -> f64 {
        let value = self.value(coordinate);
        let &Self::Range { low, high, log, integer: false } = self else { return value };
        let slope = self.axis().1 * if log { value } else { 1.0 };
        let place = (slope * tolerance).log10().floor();
        // Going through text gives the float that is nearest to the short decimal.
        let short = format!("{:.0}e{place}", value / 10f64.powf(place));
        short.parse().unwrap_or(value).clamp(low, high)
    }

    fn is_log(&self) -> bool {
        matches!(self, Self::Range { log: true, .. })
    }

    fn bounds(&self) -> (f64, f64) {
        match *self {
            Self::Range { low, high, .. } => (low, high),
            _ => self.discrete().unwrap_or_default(),
        }
    }

    /// Where coordinate 0 lies and how far off 1 is, after any logarithm.
    fn axis(&self) -> (f64, f64) {
        let (low, high) = self.discrete().map_or(self.bounds(), |(low, high)| (low - 0.5, high + 0.5));
        let (start, end) = if self.is_log() { (low.ln(), high.ln()) } else { (low, high) };
        (start, (end - start).max(f64::MIN_POSITIVE))
    }
}
