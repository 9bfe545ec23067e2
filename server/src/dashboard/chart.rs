//! The hourly cost over time, as steps.

use askama::Template;
use geass_model::Timestamp;

use super::format;

const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 200.0;
const SHORTEST_MILLIS: u64 = 5 * 60_000;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    path: String,
    /// From the top down.
    amounts: [String; 3],
    times: [String; 3],
}

impl Chart {
    pub fn new(rates: &[(Timestamp, f64)], currency: &str, now: Timestamp) -> Option<Self> {
        let highest = rates.iter().map(|it| it.1).reduce(f64::max).filter(|it| *it > 0.0)?;
        let span = (now.since(rates.first()?.0).as_millis() as u64).max(SHORTEST_MILLIS);
        // Four steps of one significant digit.
        let unit = 10_f64.powf((highest / 4.0).log10().floor());
        let top = (highest * 1.05 / 4.0 / unit).ceil() * unit * 4.0;
        let steps = rates.iter().map(|(at, rate)| {
            let x = WIDTH * (1.0 - now.since(*at).as_millis() as f64 / span as f64);
            format!("H{x:.1}V{:.1}", HEIGHT * (1.0 - rate / top))
        });
        let ago = |millis: u64| format!("{} ago", format::span(millis / 1000));
        Some(Self {
            path: format!("M0 {HEIGHT}{}H{WIDTH}", String::from_iter(steps)),
            amounts: [top, top / 2.0, 0.0].map(|it| format::hourly(Some(it), currency)),
            times: [ago(span), ago(span / 2), "now".to_owned()],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_holds_until_the_next() {
        let at = |minutes: u64| Timestamp::from_millis(minutes * 60_000);
        let chart = Chart::new(&[(at(0), 2.0), (at(45), 7.0)], "USD", at(60)).unwrap();
        assert_eq!(chart.path, "M0 200H0.0V150.0H750.0V25.0H1000");
        assert_eq!((chart.amounts[0].as_str(), chart.times[1].as_str()), ("$8.00", "30 min ago"));
        assert!(Chart::new(&[(at(0), 0.0)], "USD", at(60)).is_none());
    }
}
