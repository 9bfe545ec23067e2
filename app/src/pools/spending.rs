//! What the pools have cost this month, and the cap on all of them.

use geass_host::{Clock, SystemClock};
use geass_model::Name;
use geass_planner::Converter;
use geass_resources::{Cost, GeassCloudConnection, GeassCluster, PoolSpending};
use kube::ResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{App, Error, Operation, Result};

/// Estimates what the pools' machines have cost since the month began, in UTC.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spending {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    pub rows: Vec<SpendingRow>,
    /// Of all rows; `None` if a currency has no rate.
    pub estimated_sum: Option<f64>,
    pub hourly_rate: Option<f64>,
    pub currency: String,
    /// The day of the built-in exchange rates, if a sum was converted.
    pub rates_of: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SpendingRow {
    pub connection: String,
    #[serde(flatten)]
    pub spending: PoolSpending,
}

/// The currency in which sums in these are added: their own if they share one, or else the cluster's.
pub(super) fn common_currency<'a>(
    clusters: &'a [GeassCluster],
    mut all: impl Iterator<Item = &'a str>,
) -> &'a str {
    let shared = all.next().filter(|first| all.all(|other| other == *first));
    shared.or(clusters.first().map(|it| it.spec.cost.currency())).unwrap_or("USD")
}

impl Operation for Spending {
    type Response = Estimate;

    async fn run(self, app: &App) -> Result<Estimate> {
        let kubernetes = app.kubernetes().await?;
        let (connections, clusters): (Vec<GeassCloudConnection>, Vec<GeassCluster>) =
            tokio::try_join!(kubernetes.list(), kubernetes.list())?;
        let mut rows = Vec::new();
        for connection in connections {
            let spending = connection.status.iter().filter_map(|status| status.spending.as_ref());
            let pools = spending.flat_map(|it| it.until(SystemClock.now()).pools);
            rows.extend(
                pools.map(|spending| SpendingRow { connection: connection.name_any(), spending }),
            );
        }
        rows.sort_by(|a, b| a.spending.pool.cmp(&b.spending.pool));
        let money = Converter::new(&Vec::from_iter(&clusters));
        let currency =
            common_currency(&clusters, rows.iter().map(|it| it.spending.currency.as_str()))
                .to_owned();
        let sum = |of: fn(&PoolSpending) -> f64| {
            let mut all = rows.iter().map(|it| &it.spending);
            all.try_fold(0.0, |sum, it| Some(sum + money.convert(of(it), &it.currency, &currency)?))
        };
        Ok(Estimate {
            estimated_sum: sum(|it| it.estimated_sum),
            hourly_rate: sum(|it| it.hourly_rate),
            rates_of: rows.iter().any(|it| it.spending.currency != currency).then(|| money.date()),
            currency,
            rows,
        })
    }
}

/// Sets what all of a cluster's pools together may cost for an hour.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetCap {
    pub cluster: Name,
    /// `None` takes the cap off.
    pub max_hourly: Option<f64>,
    pub currency: Option<String>,
}

impl Operation for SetCap {
    type Response = Cost;

    async fn run(self, app: &App) -> Result<Cost> {
        if self.max_hourly.is_some_and(|sum| sum < 0.0) {
            return Err(Error::invalid("a cap is a sum of 0 or more"));
        }
        let edit = |cluster: &mut GeassCluster| {
            let cost = &mut cluster.spec.cost;
            cost.max_hourly = self.max_hourly;
            cost.currency = self
                .currency
                .as_ref()
                .map(|it| it.trim().to_ascii_uppercase())
                .or(cost.currency.take());
            let currency = cost.currency().to_owned();
            match Converter::new(&[cluster]).convert(1.0, &currency, "USD") {
                Some(_) => Ok(()),
                None => Err(Error::invalid(format!(
                    "there is no exchange rate for {currency:?}: use one such as EUR, or add it to spec.cost.rates of the GeassCluster"
                ))),
            }
        };
        Ok(app.kubernetes().await?.change(self.cluster.as_str(), edit).await?.spec.cost)
    }
}
