//! Ids that are nearly a machine's.

use fastrand::Rng;
use geass_model::{Deletion, ErrorKind, MachineRef, State};

use crate::cloud::{A_WHILE, Cloud};
use crate::{Findings, HOST, built_in, driver_ids, mutate, seeds};

#[tokio::test(start_paused = true)]
async fn fuzz_a_wrong_id_is_gone_or_invalid_and_deletes_nothing() {
    let mut findings = Findings::default();
    for driver in driver_ids() {
        let cloud = Cloud::new(&HOST.load(&built_in(driver)).unwrap());
        let (real, connection) = (cloud.launch("web").await, &cloud.connection);
        let billing = cloud.billing();
        for seed in seeds(60) {
            let id = mutate::text(&mut Rng::with_seed(seed), &real.id);
            let other = MachineRef::new(&id, real.cluster.clone());
            let got = connection.get(&other).await;
            if let Some(found) = got.as_ref().ok().filter(|it| it.state != State::Gone) {
                // Another spelling may lead to the machine, which then has its one id.
                if found.id != real.id {
                    findings.add(format!("{driver}: a second id"), seed, &found.id);
                }
                continue;
            }
            let deleted = connection.delete(&other).await;
            if deleted == Ok(Deletion::InProgress) {
                findings.add(format!("{driver}: delete goes on"), seed, &id);
            }
            // A region that is well formed and does not exist is the cloud's to refuse.
            let region = id.split_once('/').map(|(region, _)| region);
            let elsewhere = region.is_some_and(|region| {
                !real.id.starts_with(region) && connection.manifest().check_region(region).is_ok()
            });
            for error in [got.err(), deleted.err()].into_iter().flatten() {
                let is_refusal = !matches!(error.kind, ErrorKind::Denied | ErrorKind::DriverFault);
                if error.kind != ErrorKind::Invalid && !(elsewhere && is_refusal) {
                    findings.add(
                        format!("{driver}: {}", error.kind),
                        seed,
                        format!("{id:?}: {error}"),
                    );
                }
            }
            tokio::time::sleep(A_WHILE).await;
            assert_eq!(cloud.billing(), billing, "{driver}: {id:?}");
        }
    }
    findings.assert_none();
}

#[tokio::test(start_paused = true)]
async fn an_id_with_a_malformed_region_is_invalid() {
    for driver in ["aws", "gcp", "oci", "scaleway"] {
        let cloud = Cloud::new(&HOST.load(&built_in(driver)).unwrap());
        let real = cloud.launch("web").await;
        let (_, rest) = real.id.split_once('/').unwrap();
        let shouted = real.id.replace(rest, "").to_uppercase() + rest;
        let found = cloud.connection.get(&MachineRef::new(shouted, real.cluster.clone())).await;
        assert_eq!(found.unwrap().id, real.id);
        for region in ["s3", "a.b", "a_b", "1"] {
            let other = MachineRef::new(format!("{region}/{rest}"), real.cluster.clone());
            let got = cloud.connection.get(&other).await.map(drop);
            for outcome in [got, cloud.connection.delete(&other).await.map(drop)] {
                let error = outcome.expect_err(&other.id);
                assert_eq!(error.kind, ErrorKind::Invalid, "{driver} {}: {error}", other.id);
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_id_that_climbs_is_invalid() {
    let cloud = Cloud::new(&HOST.load(&built_in("webhook")).unwrap());
    for id in ["..", "a/../b", "a\\.", "%2e%2e", "..;a"] {
        let got = cloud.connection.get(&MachineRef::new(id, "prod".parse().unwrap())).await;
        assert_eq!(got.unwrap_err().kind, ErrorKind::Invalid, "{id}");
    }
}
