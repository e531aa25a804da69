//! A small Gaussian process: what the loss probably is between the trials, and how sure that is.
//!
//! The kernel is Matérn 5/2 with a length for each axis, so the model learns which literals matter. It also learns
//! the noise, which absorbs ruggedness that is too fine to follow.

use std::f64::consts::TAU;

/// Steps of the fit. Each costs a matrix inverse, and more of them gain little.
const FIT_STEPS: usize = 7;
/// The priors are normal in the logarithm. Noise is a share of the signal's variance.
const LENGTH_DEVIATION: f64 = 1.0;
const NOISE_PRIOR: f64 = 1e-3;
const NOISE_DEVIATION: f64 = 3.0;
/// Keeps the covariance positive definite when points nearly coincide.
const JITTER: f64 = 1e-8;
/// Two different choices are as far apart as the middle of a range is from its end.
const UNORDERED_GAP: f64 = 0.25;

/// One input of the model.
#[derive(Clone, Copy)]
pub struct Axis {
    /// Without an order, two coordinates are only the same or different.
    pub ordered: bool,
    /// The distance over which the loss changes much.
    pub length: f64,
}

impl Axis {
    /// The squared distance between two coordinates.
    pub fn gap(ordered: bool, a: f64, b: f64) -> f64 {
        if ordered { (a - b) * (a - b) } else { UNORDERED_GAP * f64::from(a != b) }
    }
}

pub struct Surrogate {
    ordered: Vec<bool>,
    /// For each axis, one over its length squared.
    weights: Vec<f64>,
    noise: f64,
    /// The signal's variance.
    variance: f64,
    points: Vec<Vec<f64>>,
    factor: Cholesky,
    /// The targets, solved through `factor`.
    whitened: Vec<f64>,
}

impl Surrogate {
    /// Fits `targets` at `points`, starting from the lengths in `axes`. Far from every point it predicts zero.
    pub fn fit(axes: &[Axis], points: Vec<Vec<f64>>, targets: &[f64]) -> Self {
        let mut model = Self {
            ordered: axes.iter().map(|axis| axis.ordered).collect(),
            weights: Vec::new(),
            noise: 0.0,
            variance: 0.0,
            points,
            factor: Cholesky::default(),
            whitened: Vec::new(),
        };
        let lengths = axes.iter().map(|axis| Parameter::new(axis.length, LENGTH_DEVIATION));
        let mut parameters: Vec<_> = lengths.chain([Parameter::new(NOISE_PRIOR, NOISE_DEVIATION)]).collect();
        let gaps = model.gaps();
        for _ in 0..FIT_STEPS {
            let slopes = model.condition(&parameters, &gaps, targets);
            for (parameter, gradient) in parameters.iter_mut().zip(model.gradient(&gaps, &slopes)) {
                parameter.climb(gradient);
            }
        }
        model.condition(&parameters, &gaps, targets);
        model
    }

    pub fn mean(&self, point: &[f64]) -> f64 {
        dot(&self.project(point), &self.whitened)
    }

    /// How far below `best` the loss at `point` is expected to fall, counting a rise as nothing.
    pub fn expected_improvement(&self, point: &[f64], best: f64) -> f64 {
        let projection = self.project(point);
        let deviation = (self.variance * (1.0 - dot(&projection, &projection)).max(JITTER)).sqrt();
        deviation * normal_excess((best - dot(&projection, &self.whitened)) / deviation)
    }

    /// Supposes that `point` turns out exactly as predicted, so that the rest of a batch looks elsewhere.
    pub fn suppose(&mut self, point: Vec<f64>) {
        self.factor.push(self.project(&point), 1.0 + JITTER);
        self.whitened.push(0.0);
        self.points.push(point);
    }

    fn project(&self, point: &[f64]) -> Vec<f64> {
        let distance = |other: &[f64]| {
            let mut sum = 0.0;
            for axis in 0..point.len() {
                sum += self.weights[axis] * Axis::gap(self.ordered[axis], point[axis], other[axis]);
            }
            sum
        };
        self.factor.solve(self.points.iter().map(|other| matern(distance(other)).0).collect())
    }

    /// The gap on each axis, for each pair of points in the order of a lower triangle.
    fn gaps(&self) -> Vec<f64> {
        let mut gaps = Vec::new();
        for (row, a) in self.points.iter().enumerate() {
            for b in &self.points[..row] {
                gaps.extend((0..a.len()).map(|axis| Axis::gap(self.ordered[axis], a[axis], b[axis])));
            }
        }
        gaps
    }

    /// Adopts `parameters`, and returns the kernel's slope for each pair of points.
    fn condition(&mut self, parameters: &[Parameter], gaps: &[f64], targets: &[f64]) -> Vec<f64> {
        let axes = self.ordered.len();
        self.weights = parameters[..axes].iter().map(|length| (-2.0 * length.log).exp()).collect();
        self.noise = parameters[axes].log.exp();
        self.factor = Cholesky::default();
        let mut slopes = Vec::with_capacity(gaps.len() / axes);
        let mut pairs = gaps.chunks_exact(axes);
        for row in 0..self.points.len() {
            let covariances = pairs.by_ref().take(row).map(|gaps| {
                let (covariance, slope) = matern(dot(gaps, &self.weights));
                slopes.push(slope);
                covariance
            });
            self.factor.push(self.factor.solve(covariances.collect()), 1.0 + self.noise + JITTER);
        }
        self.whitened = self.factor.solve(targets.to_vec());
        self.variance = (dot(&self.whitened, &self.whitened) / targets.len() as f64).max(JITTER);
        slopes
    }

    /// The gradient of the log likelihood in the logarithms of the lengths, then of the noise.
    fn gradient(&self, gaps: &[f64], slopes: &[f64]) -> Vec<f64> {
        let axes = self.ordered.len();
        let columns = self.factor.inverse_columns();
        let alpha: Vec<_> = columns.iter().enumerate().map(|(at, column)| dot(column, &self.whitened[at..])).collect();
        let surprise =
            |a: usize, b: usize| alpha[a] * alpha[b] / self.variance - dot(&columns[a], &columns[b][a - b..]);
        let mut gradient = vec![0.0; axes + 1];
        let mut pairs = gaps.chunks_exact(axes).zip(slopes);
        for row in 0..alpha.len() {
            for (column, (gaps, slope)) in pairs.by_ref().take(row).enumerate() {
                let pull = surprise(row, column) * slope;
                for ((sum, gap), weight) in gradient.iter_mut().zip(gaps).zip(&self.weights) {
                    *sum += pull * gap * weight;
                }
            }
            gradient[axes] += 0.5 * self.noise * surprise(row, row);
        }
        gradient
    }
}

/// A positive parameter, fitted by steps that follow only the gradient's sign (Rprop), which need no line search.
struct Parameter {
    log: f64,
    prior: f64,
    deviation: f64,
    /// The last step, with its sign.
    step: f64,
}

impl Parameter {
    fn new(prior: f64, deviation: f64) -> Self {
        Self { log: prior.ln(), prior: prior.ln(), deviation, step: 0.0 }
    }

    fn climb(&mut self, likelihood_gradient: f64) {
        let gradient = likelihood_gradient - (self.log - self.prior) / self.deviation.powi(2);
        self.step = if self.step == 0.0 {
            (0.4 * self.deviation).copysign(gradient)
        } else if self.step * gradient > 0.0 {
            1.2 * self.step
        } else {
            -0.5 * self.step
        };
        self.log += self.step;
    }
}

/// The lower triangular factor of a covariance matrix, grown a row at a time.
#[derive(Default)]
struct Cholesky {
    /// Each row's entries before the diagonal, and one over the diagonal.
    rows: Vec<(Vec<f64>, f64)>,
}

impl Cholesky {
    /// Adds a point, given its solved covariances with the others and its own variance.
    fn push(&mut self, solved: Vec<f64>, variance: f64) {
        let scale = (variance - dot(&solved, &solved)).max(JITTER).sqrt().recip();
        self.rows.push((solved, scale));
    }

    fn solve(&self, mut vector: Vec<f64>) -> Vec<f64> {
        for (at, (row, scale)) in self.rows.iter().enumerate() {
            vector[at] = (vector[at] - dot(row, &vector)) * scale;
        }
        vector
    }

    /// The inverse's columns, each from the diagonal down.
    fn inverse_columns(&self) -> Vec<Vec<f64>> {
        let column = |at: usize| {
            let mut column = Vec::with_capacity(self.rows.len() - at);
            column.push(self.rows[at].1);
            for (row, scale) in &self.rows[at + 1..] {
                column.push(-dot(&row[at..], &column) * scale);
            }
            column
        };
        (0..self.rows.len()).map(column).collect()
    }
}

/// The covariance at a squared distance, and its derivative in a length's logarithm for each unit of that distance.
fn matern(squared: f64) -> (f64, f64) {
    let distance = (5.0 * squared).sqrt();
    let decay = (-distance).exp();
    ((1.0 + distance + distance * distance / 3.0) * decay, 5.0 / 3.0 * (1.0 + distance) * decay)
}

/// The mean of `max(z + X, 0)` for a standard normal `X`, roughly, but rising even far out in the tail.
fn normal_excess(z: f64) -> f64 {
    let depth = z.abs();
    let tail = (-0.5 * z * z).exp() / TAU.sqrt() / (1.0 + depth * (1.05 + 0.85 * depth));
    z.max(0.0) + tail
}

/// Over the length of `a`. Four sums let the processor overlap the additions, and plain loops stay quick unoptimised.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    let (mut a, mut b) = (a, &b[..a.len()]);
    let mut sums = [0.0; 4];
    while let ([a0, a1, a2, a3, a_rest @ ..], [b0, b1, b2, b3, b_rest @ ..]) = (a, b) {
        sums = [sums[0] + *a0 * *b0, sums[1] + *a1 * *b1, sums[2] + *a2 * *b2, sums[3] + *a3 * *b3];
        (a, b) = (a_rest, b_rest);
    }
    while let ([a0, a_rest @ ..], [b0, b_rest @ ..]) = (a, b) {
        sums[0] += *a0 * *b0;
        (a, b) = (a_rest, b_rest);
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}
