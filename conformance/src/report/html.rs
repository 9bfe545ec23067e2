use askama::Template;

use super::matrix::Grid;
use super::{Check, Outcome, Report, printable};

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    grid: Grid<'a>,
}

impl Report {
    /// One page with no script and no outside file: checks by drivers, each opening onto its requests.
    pub fn html(&self) -> String {
        printable(&Page { report: self, grid: self.grid() }.to_string())
    }
}

impl Check {
    /// What its panel lists, by label.
    fn facts(&self) -> Vec<(&'static str, String)> {
        let shown = self.steps.first().zip(self.steps.last());
        let shown = shown.map(|(first, last)| {
            format!("{} to {} of {}", first.number, last.number, self.requests)
        });
        let remark = Some(self.remark()).filter(|remark| !remark.is_empty());
        let facts = [
            ("Rule", Some(self.rule.clone())),
            (if self.outcome == Outcome::Skipped { "Why" } else { "Covered" }, remark),
            ("Expected", self.expected.clone()),
            ("Happened", self.happened.clone()),
            ("Repeat", self.repeat.clone()),
            ("Requests", shown),
        ];
        facts.into_iter().filter_map(|(label, text)| Some((label, text?))).collect()
    }
}
