//! The flags of a pool that chooses its sizes, and the commands about rolls and money.

use geass_test_cluster::kind;
use serde_json::json;

use super::User;
use crate::support::assert_has;

pub fn every_flag_reaches_its_field(user: &User) {
    user.ok("pools create any --source hetzner:FSN1,hel1 --image debian-12 --setting network_id=7 --max 9 --autoscale \
         --min-vcpus 2 --max-vcpus 16 --min-memory 4 --max-memory 64 --arch amd64,arm64 --min-gpus 1 --max-gpus 2 \
         --gpu-model L4 --dedicated-cpu --allow-size ccx* --exclude-size ccx63 --spot --min-on-demand-nodes 1 \
         --priority 7 --schedule Sat-Sun,max=0 --time-zone Europe/Berlin --disruption-budget 20% \
         --disruption-window Fri,12:00-18:00,max=0 --no-consolidate --min-saving-percent 25 --no-roll-on-change \
         --max-node-age-hours 720");
    let spec = || user.object(kind::POOL, "any")["spec"].take();
    let source = json!({"connectionRef": "hetzner", "regions": ["fsn1", "hel1"], "image": "debian-12", "settings": {"networkId": "7"}});
    let expected = json!({
        "sources": [source], "spot": true, "minOnDemandNodes": 1, "priority": 7, "timeZone": "Europe/Berlin",
        "schedules": [{"days": ["Sat", "Sun"], "maxNodes": 0}],
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(&spec()[key], value, "{key}"));
    assert_eq!(
        spec()["disruption"],
        json!({
            "maxNodes": "20%", "windows": [{"days": ["Fri"], "from": "12:00", "to": "18:00", "maxNodes": 0}],
            "consolidate": false, "minSavingPercent": 25, "rollOnChange": false, "maxNodeAgeHours": 720,
        })
    );
    let shown = user.ok("pools update any --max 10");
    for part in [
        "hetzner, in fsn1 hel1, image debian-12",
        "minVcpus=2",
        "maxVcpus=16",
        "minMemoryGiB=4",
        "maxMemoryGiB=64",
        "arch=amd64,arm64",
        "minGpus=1",
        "maxGpus=2",
        "gpuModels=L4",
        "dedicatedCpu=true",
        "sizes=ccx*",
        "excludeSizes=ccx63",
        "Sat,Sun 00:00-00:00 max=0 (Europe/Berlin)",
    ] {
        assert_has(&shown, part);
    }

    user.ok("pools update any --connection hetzner --size cx23 --no-spot --region nbg1");
    assert!(spec()["sources"].is_null() && spec()["size"] == "cx23");
    user.ok("pools update any --source hetzner");
    assert_eq!(
        (&spec()["sources"][0]["regions"], &spec()["size"]),
        (&json!(["nbg1"]), &json!(null))
    );

    let asked = || {
        user.object(kind::POOL, "any")["metadata"]["annotations"]["geass.dev/roll-before"]
            .is_string()
    };
    user.ok("pools roll any");
    assert!(asked());
    user.ok("pools roll any --cancel");
    assert!(!asked());
    assert_has(&user.ok("pools cap 2.5 --currency eur"), "2.5 EUR");
    assert_eq!(
        user.object(kind::CLUSTER, "default")["spec"]["cost"],
        json!({"maxHourly": 2.5, "currency": "EUR"})
    );
    user.ok("pools delete any --yes");
}
