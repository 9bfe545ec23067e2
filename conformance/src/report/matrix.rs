use std::fmt::Write;

use super::{Check, Outcome, Report};

/// Checks down the side, and drivers along the top.
pub(super) struct Grid<'a> {
    pub drivers: Vec<&'a str>,
    /// The first check of each name, and that name's check for each driver.
    pub rows: Vec<(&'a Check, Vec<Option<&'a Check>>)>,
}

impl Report {
    pub(super) fn drivers(&self) -> Vec<&str> {
        let mut drivers: Vec<&str> = Vec::new();
        for check in &self.checks {
            if !drivers.contains(&check.driver.as_str()) {
                drivers.push(&check.driver);
            }
        }
        drivers
    }

    pub(super) fn grid(&self) -> Grid<'_> {
        let drivers = self.drivers();
        let find = |driver: &str, name: &str| {
            self.checks.iter().find(|it| it.driver == driver && it.name == name)
        };
        let mut rows: Vec<(&Check, _)> = Vec::new();
        for check in &self.checks {
            if rows.iter().all(|(first, _)| first.name != check.name) {
                rows.push((
                    check,
                    drivers.iter().map(|driver| find(driver, &check.name)).collect(),
                ));
            }
        }
        rows.sort_by_key(|(first, _)| first.layer);
        Grid { drivers, rows }
    }

    /// One line with the counts.
    pub fn summary(&self) -> String {
        let [passed, failed, skipped] = [Outcome::Passed, Outcome::Failed, Outcome::Skipped]
            .map(|it| self.with_outcome(it).count());
        let ending = match (self.interrupted, passed + failed) {
            (true, _) => "; the run was interrupted",
            (false, 0) => "; nothing ran",
            _ => "",
        };
        format!("{passed} passed, {failed} failed, {skipped} skipped{ending}")
    }

    /// Checks by drivers, for a terminal. With one driver, each row has its cases, or why it was skipped.
    pub fn matrix(&self) -> String {
        let Grid { drivers, rows } = self.grid();
        let side =
            rows.iter().map(|(first, _)| first.name.len() + 2).fold("recordings".len(), usize::max);
        let width = |driver: &str| driver.len().max("skipped".len());
        let mut lines: Vec<String> = Vec::new();
        let mut layer = None;
        for (first, cells) in rows {
            if layer.replace(first.layer) != Some(first.layer) {
                let heads = drivers.iter().map(|driver| format!("  {driver:<0$}", width(driver)));
                lines.push(format!("{:<side$}{}", first.layer, heads.collect::<String>()));
            }
            let mut line = format!("  {:<1$}", first.name, side - 2);
            for (driver, cell) in drivers.iter().zip(cells) {
                let word = match cell.map(|check| check.outcome) {
                    Some(Outcome::Failed) => "FAILED".to_owned(),
                    outcome => outcome.map_or("-".to_owned(), |outcome| outcome.to_string()),
                };
                let _ = write!(line, "  {word:<0$}", width(driver));
            }
            if drivers.len() == 1 {
                let _ = write!(line, "  {}", first.remark());
            }
            lines.push(line);
        }
        lines
            .iter()
            .map(|line| line.trim_end().replace(char::is_control, " "))
            .collect::<Vec<_>>()
            .join("\n")
    }
}

impl Check {
    /// Why it was skipped, or how much it covered.
    pub(super) fn remark(&self) -> String {
        let counts = self.counts.iter().map(|(what, count)| format!("{count} {what}"));
        let cases =
            self.cases.filter(|_| self.counts.is_empty()).map(|cases| format!("{cases} cases"));
        self.reason.clone().into_iter().chain(cases).chain(counts).collect::<Vec<_>>().join(", ")
    }
}
