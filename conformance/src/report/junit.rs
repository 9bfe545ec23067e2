use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Check, Outcome, Report, printable};

impl Report {
    /// JUnit XML, with a test suite for each driver.
    pub fn junit(&self) -> String {
        let mut report = quick_junit::Report::new("geass conformance");
        report.set_time(self.checks.iter().map(|check| check.duration).sum());
        for driver in self.drivers() {
            let checks = || self.checks.iter().filter(|check| check.driver == driver);
            let mut suite = TestSuite::new(printable(driver));
            suite.set_time(checks().map(|check| check.duration).sum());
            suite.add_test_cases(checks().map(test_case));
            report.add_test_suite(suite);
        }
        report.to_string().expect("writing to memory cannot fail")
    }
}

fn test_case(check: &Check) -> TestCase {
    let said = |text: &Option<String>| printable(text.as_deref().unwrap_or_default());
    let mut status = match check.outcome {
        Outcome::Passed => TestCaseStatus::success(),
        Outcome::Skipped => TestCaseStatus::skipped(),
        Outcome::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
    };
    if check.outcome == Outcome::Failed {
        status.set_message(format!("expected: {}", said(&check.expected)));
        status.set_description(printable(&check.failure_text()));
    } else {
        status.set_message(said(&check.reason));
    }
    let mut case = TestCase::new(printable(&check.name), status);
    case.set_classname(printable(&format!("{}.{}", check.driver, check.layer)));
    case.set_time(check.duration);
    case
}
