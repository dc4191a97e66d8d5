//! Side-by-side benchmarks. The contenders take turns in shuffled rounds, so that a slow spell of
//! the machine falls on all of them, and the figure is the median of the rounds' ratios.

use std::time::Instant;

/// What a ratio should be.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    /// This much or more.
    AtLeast(f64),
    /// This much or less.
    AtMost(f64),
    /// It is shown for information.
    None,
}

/// One contender's figure in each round.
#[derive(Clone, Debug, Default)]
pub struct Samples(pub Vec<f64>);

impl Samples {
    /// The middle figure.
    pub fn median(&self) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    }
}

/// Runs each contender once to warm up, then once in each of `count` rounds.
pub fn rounds<const N: usize>(
    count: usize,
    mut contenders: [&mut dyn FnMut() -> f64; N],
) -> [Samples; N] {
    let mut samples = std::array::from_fn(|_| Samples::default());
    let mut order: [usize; N] = std::array::from_fn(|i| i);
    let mut rng = fastrand::Rng::with_seed(1);
    contenders.iter_mut().for_each(|contender| _ = contender());
    for _ in 0..count {
        rng.shuffle(&mut order);
        for i in order {
            samples[i].0.push(contenders[i]());
        }
    }
    samples
}

/// How long `work` takes.
pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Prints the median of `top / bottom` over the rounds, with the median of each in `unit`.
pub fn report(name: &str, top: &Samples, bottom: &Samples, unit: &str, target: Target) {
    let ratios = Samples(top.0.iter().zip(&bottom.0).map(|(top, bottom)| top / bottom).collect());
    let detail = format!("{:.3} : {:.3} {unit}", top.median(), bottom.median());
    figure(&format!("{name} ({detail})"), ratios.median(), target);
}

/// Prints one figure and whether it meets its target.
pub fn figure(name: &str, value: f64, target: Target) {
    let verdict = |met| if met { "met" } else { "MISSED" };
    let target = match target {
        Target::AtLeast(bound) => format!(">= {bound} {}", verdict(value >= bound)),
        Target::AtMost(bound) => format!("<= {bound} {}", verdict(value <= bound)),
        Target::None => String::new(),
    };
    println!("figure {value:>12.4}  {target:<15} {name}");
}
