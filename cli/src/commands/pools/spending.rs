//! Money as text.

use geass_app::pools::{Estimate, SpendingRow};
use geass_resources::Cost;

use crate::output::{optional, table};

pub fn money(sum: Option<f64>, currency: Option<&str>) -> String {
    optional(sum.map(|sum| format!("{sum:.4} {}", optional(currency)).trim_end().to_owned()))
}

pub fn describe(estimate: &Estimate) -> String {
    let sums = |sum: Option<f64>, rate, currency: &str| {
        [optional(sum.map(|sum| format!("{sum:.2} {currency}"))), money(rate, Some(currency))]
    };
    let rows = estimate.rows.iter().map(|SpendingRow { connection, spending: it }| {
        let [sum, rate] = sums(Some(it.estimated_sum), Some(it.hourly_rate), &it.currency);
        [it.pool.clone(), connection.clone(), sum, rate]
    });
    let [sum, rate] = sums(estimate.estimated_sum, estimate.hourly_rate, &estimate.currency);
    let rows = rows.chain([["all".to_owned(), String::new(), sum, rate]]);
    let rates = estimate
        .rates_of
        .as_ref()
        .map(|date| format!(" Currencies are added by the rates of {date}."));
    format!(
        "{}\n\nThis is an estimate from list prices and running time since the month began in UTC. It leaves out\ntraffic, volumes, taxes, discounts, rounding to whole hours, and machines without a price.{}",
        table(["POOL", "CONNECTION", "THIS MONTH", "PER HOUR NOW"], rows),
        optional(rates)
    )
}

pub fn describe_cap(cost: &Cost) -> String {
    match cost.max_hourly {
        Some(sum) => format!(
            "No pool adds a machine that would take all of them past {sum} {} an hour.",
            cost.currency()
        ),
        None => "The pools together have no cap.".to_owned(),
    }
}
