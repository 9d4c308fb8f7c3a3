//! One scenario's samples, and its goals.

use std::collections::BTreeMap;

use serde::Serialize;

use super::figures::{Figure, NEVER, Sample};

#[derive(Serialize)]
pub struct Outcome {
    pub(super) title: String,
    pub(super) rows: Vec<Row>,
    pub(super) goals: Vec<Goal>,
}

#[derive(Serialize)]
pub(super) struct Row {
    pub name: String,
    /// The median of the runs; of a count of harm, the worst.
    pub figures: BTreeMap<Figure, f64>,
    pub runs: Vec<Sample>,
}

#[derive(Serialize)]
pub(super) struct Goal {
    pub goal: String,
    pub measured: Option<f64>,
    limit: f64,
    pub verdict: Verdict,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Verdict {
    Pass,
    Miss,
    /// A contender that it needs did not run.
    NotJudged,
}

impl Outcome {
    pub fn new(title: impl ToString) -> Self {
        Self { title: title.to_string(), rows: Vec::new(), goals: Vec::new() }
    }

    pub fn add(&mut self, row: impl ToString, sample: Sample) {
        let name = row.to_string();
        let known = self.rows.iter().position(|row| row.name == name);
        let index = known.unwrap_or_else(|| {
            self.rows.push(Row { name, figures: BTreeMap::new(), runs: Vec::new() });
            self.rows.len() - 1
        });
        self.rows[index].add(sample);
    }

    pub fn figure(&self, row: impl ToString, figure: Figure) -> Option<f64> {
        let name = row.to_string();
        let row = self.rows.iter().find(|row| row.name == name)?;
        row.figures.get(&figure).copied()
    }

    /// Nothing where the reference did not finish: any time would be a fraction of never.
    pub fn ratio(&self, row: impl ToString, to: impl ToString, figure: Figure) -> Option<f64> {
        let reference = self.figure(to, figure).filter(|&value| value != NEVER)?;
        Some(self.figure(row, figure)? / reference)
    }

    /// Judges a goal, whose text has `{}` for the limit.
    pub fn at_most(&mut self, limit: f64, goal: &str, measured: Option<f64>) {
        self.goals.push(Goal {
            goal: goal.replace("{}", &rounded(limit)),
            measured,
            limit,
            verdict: match measured {
                Some(value) if value <= limit => Verdict::Pass,
                Some(_) => Verdict::Miss,
                None => Verdict::NotJudged,
            },
        });
    }
}

impl Row {
    fn add(&mut self, sample: Sample) {
        let figures: Vec<_> = sample.figures.keys().copied().collect();
        self.runs.push(sample);
        for figure in figures {
            let values = self.runs.iter().filter_map(|run| run.figures.get(&figure));
            let mut values: Vec<_> = values.copied().collect();
            values.sort_by(f64::total_cmp);
            let last = values.len() - 1;
            let value = if figure.counts_harm() {
                values[last]
            } else {
                values[last / 2].midpoint(values[last.div_ceil(2)])
            };
            self.figures.insert(figure, value);
        }
    }
}

/// To three decimals at most.
pub(super) fn rounded(value: f64) -> String {
    ((value * 1000.0).round() / 1000.0).to_string()
}
