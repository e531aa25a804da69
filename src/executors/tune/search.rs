//! Bayesian optimisation in a trust region, with restarts.
//!
//! A model is fitted to the trials nearest the best one, and each suggestion is the point of greatest expected
//! improvement in a box around it. The box is as wide as the nearest trials are spread, so it narrows as they gather
//! and needs no memory. A search that has stalled starts again from scattered points.

use std::collections::{HashMap, HashSet};

use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use super::domain::Domain;
use super::surrogate::{Axis, Surrogate};

/// The most trials in one model, which bounds the cost of a suggestion.
const NEIGHBOURS: usize = 48;
/// The most suggestions from one model, whose cost grows with each.
const GROUP: usize = 64;
/// For one suggestion: the points drawn from the box, and the steps then taken from the best of them.
const DRAWS: usize = 80;
const STEPS: usize = 140;
/// Floats are rounded to this share of their range, or finer once the trials are close together.
const COARSEST: f64 = 1e-3;
const FINEST: f64 = 1e-7;
/// The box's radius, over the distance on one axis within which the nearest few trials lie.
const WIDTH: f64 = 3.0;
/// A gain does not matter if it is this share both of the loss and of the attempt's largest gain.
const NEGLIGIBLE: f64 = 1e-4;

/// A trial, as one number for each domain.
pub struct Sample {
    pub values: Vec<f64>,
    pub loss: Option<f64>,
}

/// A trial in coordinates. One that failed has an infinite loss.
struct Site {
    at: Vec<f64>,
    loss: f64,
}

/// Up to `count` lists of values, distinct from each other, from `current` and from every sample.
pub fn suggest(domains: &[&Domain], current: &[f64], samples: &[Sample], count: usize, seed: u64) -> Vec<Vec<f64>> {
    if domains.is_empty() {
        return Vec::new();
    }
    let mut search = Search {
        domains,
        // A caller that keeps its seed still gets new draws in each generation.
        rng: StdRng::seed_from_u64(seed ^ (samples.len() as u64).rotate_right(16)),
        seen: samples.iter().map(|sample| identity(&sample.values)).chain([identity(current)]).collect(),
        batch: Vec::new(),
    };
    let sites = sites(domains, samples);

    // After a restart, half of the effort stays with the best of all the trials.
    let restart = last_restart(&sites, domains.len());
    let staying = if restart == 0 { 0 } else { (count + usize::from(search.rng.random::<bool>())) / 2 };
    search.advance(&sites, staying);
    search.advance(&sites[restart..], count - staying);
    while search.batch.len() < count && search.add_any() {}
    search.batch
}

/// One site for each distinct sample, in the order of first trial, with the mean of its losses.
fn sites(domains: &[&Domain], samples: &[Sample]) -> Vec<Site> {
    let mut sites = Vec::new();
    let mut tallies = HashMap::new();
    for sample in samples {
        let (index, measured) = tallies.entry(identity(&sample.values)).or_insert_with(|| {
            let at = domains.iter().zip(&sample.values).map(|(domain, &value)| domain.coordinate(value)).collect();
            sites.push(Site { at, loss: f64::INFINITY });
            (sites.len() - 1, 0.0)
        });
        if let Some(loss) = sample.loss {
            *measured += 1.0;
            let mean = &mut sites[*index].loss;
            *mean = if mean.is_finite() { *mean + (loss / *measured - *mean / *measured) } else { loss };
        }
    }
    sites
}

/// Where the latest attempt began. One ends when it has long gained nothing that matters.
fn last_restart(sites: &[Site], dimensions: usize) -> usize {
    let patience = 32 + 8 * dimensions;
    let (mut restart, mut gained_at) = (0, 0);
    let (mut best, mut largest_gain) = (f64::INFINITY, 0.0f64);
    for (index, site) in sites.iter().enumerate() {
        let gain = best - site.loss;
        if gain > NEGLIGIBLE * largest_gain.min(best.abs()) {
            largest_gain = if best.is_finite() { largest_gain.max(gain) } else { 0.0 };
            (best, gained_at) = (site.loss, index);
        } else if index >= gained_at + patience {
            (restart, gained_at, best) = (index + 1, index + 1, f64::INFINITY);
        }
    }
    restart
}

struct Search<'a> {
    domains: &'a [&'a Domain],
    rng: StdRng,
    seen: HashSet<Vec<u64>>,
    batch: Vec<Vec<f64>>,
}

/// The model around the best trial, and the box in which it is trusted.
struct Region {
    model: Surrogate,
    centre: Vec<f64>,
    radius: f64,
    /// The lowest loss that the model expects of any trial or suggestion so far.
    best: f64,
}

impl Search<'_> {
    /// Adds up to `count` suggestions that follow from `sites`.
    fn advance(&mut self, sites: &[Site], count: usize) {
        let enough = sites.len() > (self.domains.len() + 1).clamp(4, 12);
        for done in (0..count).step_by(GROUP) {
            let group = GROUP.min(count - done);
            match enough.then(|| self.region(sites)).flatten() {
                Some(mut region) => (0..group).for_each(|_| self.add_promising(&mut region)),
                None => self.scatter(group),
            }
        }
    }

    /// Adds a Latin hypercube: on each axis, one point in each of `count` equal slices.
    fn scatter(&mut self, count: usize) {
        let mut points = vec![Vec::new(); count];
        for _ in self.domains {
            points.shuffle(&mut self.rng);
            for (slice, point) in points.iter_mut().enumerate() {
                point.push((slice as f64 + self.rng.random::<f64>()) / count as f64);
            }
        }
        for point in points {
            self.add(self.values(&point, COARSEST));
        }
    }

    /// `None` while the trials do not tell one place from another.
    fn region(&self, sites: &[Site]) -> Option<Region> {
        let lowest = sites.iter().rev().min_by(|a, b| a.loss.total_cmp(&b.loss))?;
        let mut near: Vec<_> = sites.iter().rev().map(|site| (self.distance(&site.at, &lowest.at), site)).collect();
        near.sort_by(|a, b| a.0.total_cmp(&b.0));
        near.truncate(NEIGHBOURS);
        let targets = targets(&near.iter().map(|(_, site)| site.loss).collect::<Vec<_>>())?;

        let spread = (near.iter().map(|(distance, _)| distance * distance).sum::<f64>() / near.len() as f64).sqrt();
        let length = spread.max(FINEST);
        let axis = |domain: &&Domain| Axis { ordered: domain.is_ordered(), length: length.max(cell(domain)) };
        let axes: Vec<_> = self.domains.iter().map(axis).collect();
        let model = Surrogate::fit(&axes, near.iter().map(|(_, site)| site.at.clone()).collect(), &targets);

        // The lowest loss may be luck, so the model has the last word on which trial is best.
        let means = near.iter().filter(|(_, site)| site.loss.is_finite()).map(|(_, site)| (model.mean(&site.at), site));
        let (best, centre) = means.min_by(|a, b| a.0.total_cmp(&b.0))?;

        let (reach, _) = near[(4 + self.domains.len()).min(near.len() - 1)];
        let radius = (WIDTH * reach / (self.domains.len() as f64).sqrt()).clamp(FINEST, 1.0);
        Some(Region { model, centre: centre.at.clone(), radius, best })
    }

    /// Adds the unseen point of greatest expected improvement that a short random search finds.
    fn add_promising(&mut self, region: &mut Region) {
        let mut found: Option<(f64, Vec<f64>)> = None;
        for attempt in 0..DRAWS + STEPS {
            let point = match &found {
                Some((_, point)) if attempt >= DRAWS => self.near(point, region, 0.3),
                _ => self.near(&region.centre, region, 1.0),
            };
            let promise = region.model.expected_improvement(&point, region.best);
            if found.as_ref().is_none_or(|found| promise > found.0) && self.is_new(&point) {
                found = Some((promise, point));
            }
        }
        let Some((_, point)) = found else { return };
        let tolerance = (self.distance(&point, &region.centre) / 50.0).clamp(FINEST, COARSEST);
        if self.add(self.values(&point, tolerance)) || self.add(self.values(&point, FINEST)) {
            region.best = region.best.min(region.model.mean(&point));
            region.model.suppose(point);
        }
    }

    /// A point in the region's box that differs from `origin` on some axes, by up to about `stride` radii.
    fn near(&mut self, origin: &[f64], region: &Region, stride: f64) -> Vec<f64> {
        // Short strides and few axes are the likelier, so the draws cover every scale even in many dimensions.
        let stride = stride * (-3.0 * self.rng.random::<f64>().powi(2)).exp();
        let (share, certain) = (self.rng.random::<f64>().powi(2), self.rng.random_range(0..origin.len()));
        let mut point = origin.to_vec();
        for (axis, domain) in self.domains.iter().enumerate() {
            let mut moved = origin[axis];
            if axis == certain || self.rng.random_bool(share) {
                let (centre, radius) = (region.centre[axis], region.radius.max(cell(domain)));
                moved = if domain.is_ordered() {
                    let step = (stride * radius).max(cell(domain) / 2.0) * self.rng.sample::<f64, _>(StandardNormal);
                    (moved + step).clamp(centre - radius, centre + radius)
                } else {
                    self.rng.random()
                };
            }
            point[axis] = if domain.discrete().is_some() {
                domain.coordinate(domain.value(moved))
            } else {
                moved.clamp(0.0, 1.0)
            };
        }
        point
    }

    /// Adds some unseen point, unless there is none.
    fn add_any(&mut self) -> bool {
        let point: Vec<f64> = self.domains.iter().map(|_| self.rng.random()).collect();
        let mut values = self.values(&point, COARSEST);
        // Counting like an odometer, more steps than there are seen points must pass an unseen one if any is left.
        for _ in 0..=self.seen.len() {
            if self.add(values.clone()) {
                return true;
            }
            for (value, domain) in values.iter_mut().zip(self.domains) {
                match domain.discrete() {
                    Some((first, last)) if *value >= last => {
                        *value = first;
                        continue;
                    }
                    Some(_) => *value += 1.0,
                    None => *value = domain.rounded(self.rng.random(), FINEST),
                }
                break;
            }
        }
        false
    }

    fn add(&mut self, values: Vec<f64>) -> bool {
        let new = self.seen.insert(identity(&values));
        self.batch.extend(new.then_some(values));
        new
    }

    fn is_new(&self, point: &[f64]) -> bool {
        let values: Vec<_> = self.domains.iter().zip(point).map(|(domain, &at)| domain.value(at)).collect();
        !self.seen.contains(&identity(&values))
    }

    fn values(&self, point: &[f64], tolerance: f64) -> Vec<f64> {
        self.domains.iter().zip(point).map(|(domain, &at)| domain.rounded(at, tolerance)).collect()
    }

    fn distance(&self, a: &[f64], b: &[f64]) -> f64 {
        let gaps = self.domains.iter().zip(a).zip(b).map(|((domain, &a), &b)| Axis::gap(domain.is_ordered(), a, b));
        gaps.sum::<f64>().sqrt()
    }
}

/// The mean width of one value's coordinates.
fn cell(domain: &Domain) -> f64 {
    domain.discrete().map_or(0.0, |(first, last)| 1.0 / (last - first + 1.0))
}

/// Losses as the model wants them: nearly linear up to a few times the median, logarithmic beyond, and failures worst.
/// `None` if they are all alike.
fn targets(losses: &[f64]) -> Option<Vec<f64>> {
    // Halved, so that no difference overflows.
    let mut sorted: Vec<_> = losses.iter().filter(|loss| loss.is_finite()).map(|loss| loss / 2.0).collect();
    sorted.sort_by(f64::total_cmp);
    let (lowest, highest) = (*sorted.first()?, *sorted.last()?);
    let scale = sorted[sorted.len() / 2..].iter().map(|loss| loss - lowest).find(|&excess| excess > 0.0);
    if scale.is_none() && sorted.len() == losses.len() {
        return None;
    }
    let warp = |loss: f64| ((loss - lowest) / scale.unwrap_or(1.0) / 3.0).min(1e6).ln_1p();
    let failure = warp(highest).max(1.0);
    let warped: Vec<_> = losses.iter().map(|loss| if loss.is_finite() { warp(loss / 2.0) } else { failure }).collect();
    let mean = warped.iter().sum::<f64>() / warped.len() as f64;
    // Zero is what the model expects of the unknown. Some pessimism keeps it from trying every corner of the box.
    let unknown = mean + 0.3 * (failure - mean);
    Some(warped.iter().map(|target| target - unknown).collect())
}

/// Equal for equal values, so 0.0 and -0.0 are one.
fn identity(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| (value + 0.0).to_bits()).collect()
}
