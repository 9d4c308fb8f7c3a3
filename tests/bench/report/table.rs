//! A scenario as Markdown that reads well in a terminal too.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use super::Section;
use super::figures::{Figure, NEVER};
use super::outcome::{Outcome, Verdict, rounded};

impl Display for Section {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let Outcome { title, rows, goals } = &self.outcome;
        writeln!(out, "### {}: {title}\n", self.scenario)?;
        if !rows.is_empty() {
            write_table(out, &cells(&self.outcome))?;
        }
        for goal in goals {
            let verdict = match goal.verdict {
                Verdict::Pass => "pass",
                Verdict::Miss => "MISS",
                Verdict::NotJudged => "not judged",
            };
            write!(out, "- {verdict}: {}", goal.goal)?;
            match goal.measured {
                Some(NEVER) => writeln!(out, " (not by the deadline)")?,
                Some(value) => writeln!(out, " ({})", rounded(value))?,
                None => writeln!(out)?,
            }
        }
        write!(out, "\nWith its set-up, it took {} s.", self.took_seconds)
    }
}

fn cells(outcome: &Outcome) -> Vec<Vec<String>> {
    let figures = outcome.rows.iter().flat_map(|row| row.figures.keys());
    let mut columns: BTreeSet<_> = figures.copied().collect();
    columns.remove(&Figure::HarnessCpu);

    let mut headings = vec![String::new(), "Runs".to_owned()];
    headings.extend(columns.iter().map(Figure::to_string));
    let mut lines = vec![headings];
    for row in &outcome.rows {
        let mut line = vec![row.name.clone(), row.runs.len().to_string()];
        line.extend(columns.iter().map(|figure| {
            let value = row.figures.get(figure);
            value.map_or_else(String::new, |&value| figure.show(value))
        }));
        lines.push(line);
    }
    lines
}

fn write_table(out: &mut Formatter<'_>, lines: &[Vec<String>]) -> fmt::Result {
    let widest = |column: usize| lines.iter().map(|line| line[column].len()).max();
    let widths: Vec<_> = (0..lines[0].len()).filter_map(widest).collect();
    for (number, line) in lines.iter().enumerate() {
        write!(out, "| {:1$} |", line[0], widths[0])?;
        for (cell, width) in line.iter().zip(&widths).skip(1) {
            write!(out, " {cell:>width$} |")?;
        }
        if number == 0 {
            write!(out, "\n|-{}-|", "-".repeat(widths[0]))?;
            for &width in &widths[1..] {
                write!(out, "-{}:|", "-".repeat(width))?;
            }
        }
        writeln!(out)?;
    }
    writeln!(out)
}
