//! Takes interleaved samples, and prints their medians.

use std::time::Instant;

pub type Figures = Vec<(&'static str, f64)>;

pub fn ms_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

pub fn timed(action: impl FnOnce()) -> f64 {
    let start = Instant::now();
    action();
    ms_since(start)
}

pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() * percent / 100]
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

/// Measures each subject once in each round, so that drift hits all alike. Each ratio is the first's to that one's.
pub fn compare<S: std::fmt::Debug + Copy>(rounds: usize, subjects: &[S], mut measure: impl FnMut(S) -> Figures) {
    let samples = Vec::from_iter((0..rounds).map(|_| Vec::from_iter(subjects.iter().map(|it| measure(*it)))));
    for (row, (name, _)) in samples[0][0].iter().enumerate() {
        let middle = |subject: usize| median(samples.iter().map(|round| round[subject][row].1));
        let cells = subjects.iter().enumerate().map(|(index, subject)| {
            let ratio = Some(middle(0) / middle(index)).filter(|ratio| index > 0 && ratio.is_finite());
            let ratio = ratio.map(|ratio| format!(" ({ratio:.2}x)")).unwrap_or_default();
            format!("{:<31} ", format!("{subject:?}: {:.2}{ratio}", middle(index)))
        });
        println!("  {name:<28}{}", String::from_iter(cells).trim_end());
    }
}
