//! One scrape of `/metrics`.

/// The page as it was served.
#[derive(Clone, Debug)]
pub struct Metrics(pub String);

impl Metrics {
    /// The sum of the series with this full name (with its `_total` or `_count`) that have these
    /// labels. It is 0 where there is none yet, and so for a misspelt name too.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let values = self.0.lines().filter_map(|line| {
            let (series, value) = line.rsplit_once(' ')?;
            let (found, found_labels) = series.split_once('{').unwrap_or((series, ""));
            let found_labels = format!(",{found_labels}");
            let has =
                |(key, value): &(&str, &str)| found_labels.contains(&format!(",{key}=\"{value}\""));
            (found == name && labels.iter().all(has)).then(|| value.parse::<f64>().unwrap())
        });
        values.fold(0.0, |sum, value| sum + value)
    }
}
