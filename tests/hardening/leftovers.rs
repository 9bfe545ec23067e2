//! What a machine leaves behind stays in sight.

use geass_model::{ListRequest, MachineRef, State};

use crate::cloud::{A_WHILE, Cloud};
use crate::{HOST, built_in, driver_ids};

/// The caller never learnt of the first machine, so it repeats its create.
#[tokio::test(start_paused = true)]
async fn a_second_machine_of_one_attempt_does_not_hide_what_the_first_left() {
    for id in driver_ids() {
        let cloud = Cloud::new(&HOST.load(&built_in(id)).unwrap());
        let mut attempt = cloud.connection.new_attempt();
        let first = cloud.create("web", &mut attempt).await.unwrap().machine;
        cloud.reclaim("web");
        for _ in 0..3 {
            tokio::time::sleep(A_WHILE).await;
            let _ = cloud.create("web", &mut attempt).await;
        }

        let mut listing = ListRequest::new("prod".parse().unwrap());
        listing.regions.extend([first.region].into_iter().filter(|it| !it.is_empty()));
        listing.details = false;
        for _ in 0..5 {
            tokio::time::sleep(A_WHILE).await;
            let listed = cloud.connection.list(&listing).await.unwrap();
            for left in listed.iter().filter(|it| it.state == State::Terminating) {
                let left = MachineRef::new(&left.id, listing.cluster.clone());
                cloud.connection.delete(&left).await.unwrap();
            }
        }
        let billing = cloud.billing();
        assert!(
            billing.len() <= 1 && billing.iter().all(|it| it["kind"] == "machine"),
            "{id}: {billing:?}"
        );
    }
}
