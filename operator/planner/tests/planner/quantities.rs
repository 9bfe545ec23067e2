use std::cell::Cell;

use geass_planner::Quantity;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::seeded;

fn parsed(text: &str) -> (u64, u64) {
    let quantity: Quantity = text.parse().unwrap();
    (quantity.millis(), quantity.units())
}

#[test]
fn every_form_is_read_and_rounded_up() {
    for (text, millis) in [
        ("250m", 250),
        ("0.1", 100),
        (".5", 500),
        ("2.", 2000),
        ("+1", 1000),
        ("-0", 0),
        ("1n", 1),
        ("1500u", 2),
        ("1e-3", 1),
        ("0.0001", 1),
        ("1e-999999", 1),
        ("0e999999", 0),
        (" 2 ", 2000),
        ("1.00000000000000000000000000000001", 1001),
    ] {
        assert_eq!(parsed(text).0, millis, "{text}");
    }
    for (text, units) in [
        ("1Ki", 1024),
        ("1.5Gi", 3 << 29),
        ("129M", 129_000_000),
        ("129e6", 129_000_000),
        ("1E3", 1000),
        ("1E", 10u64.pow(18)),
        ("1Ei", 1 << 60),
        ("128974848000m", 128_974_848),
        ("1k", 1000),
        ("1m", 1),
        ("0.1Mi", 104_858),
    ] {
        assert_eq!(parsed(text).1, units, "{text}");
    }
}

#[test]
fn a_huge_amount_is_capped() {
    for text in ["99Ei", "1e2147483647", &format!("{}Ei", "9".repeat(60))] {
        assert_eq!(parsed(text), (i64::MAX as u64, i64::MAX as u64), "{text}");
    }
}

#[test]
fn anything_else_is_refused_with_the_cure() {
    let long = "1".repeat(65);
    for text in
        ["", ".", "Mi", "-1", "1.2.3", "1K", "1gi", "2GB", "1 Gi", "1e", "1e1.5", "1,5", "١", &long]
    {
        let error = text.parse::<Quantity>().unwrap_err().to_string();
        assert!(error.contains("512Mi"), "{text}");
    }
}

#[test]
fn random_text_never_panics_and_its_two_readings_agree() {
    const PIECES: &[&str] =
        &["0", "1", "9", "99999999999", ".", "-", "+", "e", "E", "i", "Ki", "m", "n", " ", "é"];
    let read = Cell::new(0);
    proptest!(seeded(20_000), |(pieces in vec(select(PIECES), 0..8))| {
        if let Ok(quantity) = pieces.concat().parse::<Quantity>() {
            read.set(read.get() + 1);
            if quantity.millis() < i64::MAX as u64 {
                prop_assert_eq!(quantity.units(), quantity.millis().div_ceil(1000));
            }
        }
    });
    assert!(read.get() > 0, "no case was a quantity");
}
