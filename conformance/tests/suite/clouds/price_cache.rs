//! When a price list is read from the cloud, and when from the cache.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use geass_host::model::Offers;
use geass_host::{Connection, ConnectionConfig, DriverFile, ReadPrices};
use serde_json::json;
use tempfile::TempDir;

use super::{Cloud, assert_says};
use crate::{HOST, built_in};

const DAY: Duration = Duration::from_secs(24 * 3600);

/// OVHcloud has both a price list and stock.
struct Fixture {
    cloud: Cloud,
    folder: TempDir,
}

impl Fixture {
    fn new() -> Self {
        Self { cloud: Cloud::new("ovhcloud"), folder: tempfile::tempdir().unwrap() }
    }

    fn process_with(
        &self,
        file: &DriverFile,
        change: fn(ConnectionConfig) -> ConnectionConfig,
    ) -> Connection {
        let config = change(self.cloud.config.clone()).price_cache(self.folder.path());
        HOST.load(file).unwrap().connect(config).unwrap()
    }

    /// A connection that knows only what is on disk.
    fn process(&self) -> Connection {
        self.process_with(&built_in("ovhcloud"), |same| same)
    }

    async fn offers(&self, read: ReadPrices) -> Offers {
        self.process().offers(None, read).await.unwrap()
    }

    fn downloads(&self) -> usize {
        self.cloud
            .wire
            .answered
            .lock()
            .unwrap()
            .iter()
            .filter(|it| it.0.contains("/catalog/"))
            .count()
    }

    fn files(&self) -> Vec<PathBuf> {
        let all = fs::read_dir(self.folder.path()).unwrap().map(|file| file.unwrap().path());
        all.filter(|path| path.extension().unwrap() == "prices").collect()
    }
}

fn is_priced(offers: &Offers) -> bool {
    offers.offers.iter().all(|offer| offer.size.hourly_price.is_some())
}

#[tokio::test(start_paused = true)]
async fn prices_are_read_once_and_stock_every_time() {
    let fixture = Fixture::new();
    let unread = fixture.offers(ReadPrices::Never).await;
    assert!(!is_priced(&unread) && unread.prices_due && fixture.downloads() == 0);

    let (first, second) =
        tokio::join!(fixture.offers(ReadPrices::IfMissing), fixture.offers(ReadPrices::IfMissing));
    assert!(is_priced(&first) && is_priced(&second) && !second.prices_due);
    fixture.cloud.control("stock-out", json!({ "on": true }));
    let later = fixture.offers(ReadPrices::Never).await;
    let in_stock = |it: &Offers| it.offers.iter().filter(|it| it.size.available).count();
    assert_eq!(
        (is_priced(&later), in_stock(&later), fixture.downloads()),
        (true, in_stock(&first) - 1, 1)
    );

    fixture.offers(ReadPrices::Always).await;
    assert_eq!(fixture.downloads(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_old_list_is_used_until_it_is_read_again_or_is_a_month_old() {
    let fixture = Fixture::new();
    let first = fixture.offers(ReadPrices::IfMissing).await;
    tokio::time::sleep(2 * DAY).await;
    let old = fixture.offers(ReadPrices::IfMissing).await;
    assert!(is_priced(&old) && old.prices_due && old.prices_read_at == first.prices_read_at);
    assert_eq!(fixture.downloads(), 1);

    let [one, another] = [fixture.process(), fixture.process()];
    tokio::join!(one.refresh_prices(None), another.refresh_prices(None));
    assert_eq!((fixture.downloads(), fixture.process().prices_due(None)), (2, false));

    tokio::time::sleep(31 * DAY).await;
    assert!(!is_priced(&fixture.offers(ReadPrices::Never).await));
    assert!(is_priced(&fixture.offers(ReadPrices::IfMissing).await));
}

#[tokio::test(start_paused = true)]
async fn sizes_have_an_old_list_read_again_behind_the_caller() {
    let fixture = Fixture::new();
    let connection = fixture.process();
    connection.sizes(None).await.unwrap();
    tokio::time::sleep(2 * DAY).await;
    assert!(connection.sizes(None).await.unwrap()[0].hourly_price.is_some());
    assert_eq!(fixture.downloads(), 1);
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!((fixture.downloads(), connection.prices_due(None)), (2, false));
}

#[tokio::test(start_paused = true)]
async fn a_failure_keeps_the_old_list_and_is_not_remembered_without_one() {
    let fixture = Fixture::new();
    fixture.cloud.control("deny-prices", json!({ "on": true }));
    let connection = fixture.process();
    for _twice in 0..2 {
        let denied = connection.offers(None, ReadPrices::IfMissing).await.unwrap();
        assert_says(&denied.warnings.concat(), "prices cannot be read");
    }
    assert_eq!((fixture.downloads(), fixture.files().len()), (1, 0));
    fixture.cloud.control("deny-prices", json!({ "on": false }));
    assert!(is_priced(&fixture.offers(ReadPrices::IfMissing).await));

    fixture.cloud.control("deny-prices", json!({ "on": true }));
    let kept = fixture.offers(ReadPrices::Always).await;
    assert!(is_priced(&kept) && !kept.prices_due);
    assert_says(&kept.warnings.concat(), "cannot be read again");
    tokio::time::sleep(Duration::from_secs(5 * 60)).await;
    assert!(fixture.process().prices_due(None));
}

#[tokio::test(start_paused = true)]
async fn a_damaged_file_is_replaced() {
    let fixture = Fixture::new();
    let whole = fixture.offers(ReadPrices::IfMissing).await.offers;
    let path = fixture.files().remove(0);
    let text = fs::read_to_string(&path).unwrap();
    let damages = [
        text.replace("0.0465", "0.0001").into(),
        text[..text.len() / 2].into(),
        vec![0xff; 9],
        vec![],
    ];
    for (damaged, downloads) in damages.into_iter().zip(2..) {
        fs::write(&path, damaged).unwrap();
        assert_eq!(fixture.offers(ReadPrices::IfMissing).await.offers, whole);
        assert_eq!(fixture.downloads(), downloads);
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_is_for_one_driver_account_endpoint_and_region_and_holds_no_credential() {
    let (fixture, file) = (Fixture::new(), built_in("ovhcloud"));
    fixture.offers(ReadPrices::IfMissing).await;
    assert!(!fixture.process_with(&file, |it| it.name("renamed")).prices_due(None));

    let empty_custom_section = [0, 2, 1, b'x'];
    let rebuilt = DriverFile::parse([file.bytes(), &empty_custom_section].concat()).unwrap();
    for other in [
        fixture.process_with(&rebuilt, |same| same),
        fixture.process_with(&file, |it| it.credential("clientSecret", "another-accounts-secret")),
        fixture.process_with(&file, |it| it.endpoint("http://127.0.0.1:1")),
        fixture.process_with(&file, |it| it.region("SBG5")),
    ] {
        assert!(other.prices_due(None), "{other:?}");
    }

    let path = fixture.files().remove(0);
    let kept = format!("{} {}", path.display(), fs::read_to_string(&path).unwrap());
    let credentials = fixture.cloud.wire.simulation.info()["credentials"].take();
    let values = credentials.as_object().unwrap().values().map(|value| value.as_str().unwrap());
    assert_eq!(Vec::from_iter(values.filter(|value| kept.contains(value))), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_folder_that_cannot_be_made_costs_only_the_cache() {
    let fixture = Fixture::new();
    fs::write(fixture.folder.path().join("file"), "").unwrap();
    let config =
        fixture.cloud.config.clone().price_cache(fixture.folder.path().join("file/prices"));
    let connection = HOST.load(&built_in("ovhcloud")).unwrap().connect(config).unwrap();
    for _twice in 0..2 {
        assert!(is_priced(&connection.offers(None, ReadPrices::IfMissing).await.unwrap()));
    }
    assert_eq!(fixture.downloads(), 1);
}
