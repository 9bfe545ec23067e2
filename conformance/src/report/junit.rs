use std::fmt::Write;

use super::markup::escape;
use super::{Check, Outcome, Report};

fn totals<'a>(checks: impl Iterator<Item = &'a Check> + Clone) -> String {
    let count = |outcome| checks.clone().filter(|check| check.outcome == outcome).count();
    let seconds: f64 = checks.clone().map(|check| check.duration.as_secs_f64()).sum();
    let (tests, failures, skipped) =
        (checks.clone().count(), count(Outcome::Failed), count(Outcome::Skipped));
    format!(
        r#"tests="{tests}" failures="{failures}" errors="0" skipped="{skipped}" time="{:.3}""#,
        seconds.abs()
    )
}

impl Report {
    /// JUnit XML, with a test suite for each driver.
    pub fn junit(&self) -> String {
        let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n");
        let _ = writeln!(
            xml,
            r#"<testsuites name="geass conformance" {}>"#,
            totals(self.checks.iter())
        );
        for driver in self.drivers() {
            let checks = self.checks.iter().filter(|check| check.driver == driver);
            let driver = escape(driver);
            let _ = writeln!(xml, r#"  <testsuite name="{driver}" {}>"#, totals(checks.clone()));
            for check in checks {
                let said = |text: &Option<String>| escape(text.as_deref().unwrap_or_default());
                let content = match check.outcome {
                    Outcome::Passed => String::new(),
                    Outcome::Skipped => format!(r#"<skipped message="{}"/>"#, said(&check.reason)),
                    Outcome::Failed => {
                        format!(
                            r#"<failure message="expected: {}">{}</failure>"#,
                            said(&check.expected),
                            escape(&check.failure_text())
                        )
                    }
                };
                let (name, layer, seconds) =
                    (escape(&check.name), check.layer, check.duration.as_secs_f64());
                let _ = writeln!(
                    xml,
                    r#"    <testcase classname="{driver}.{layer}" name="{name}" time="{seconds:.3}">{content}</testcase>"#
                );
            }
            xml.push_str("  </testsuite>\n");
        }
        xml + "</testsuites>\n"
    }
}
