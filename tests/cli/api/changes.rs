//! Versions, consent, pages and limits.

use serde_json::{Value, json};

use super::demo::Demo;
use crate::user::text;

#[test]
fn a_change_holds_only_for_what_its_sender_saw() {
    let demo = Demo::start();
    let pool = demo.until("/pools/base", |it| it["status"]["readyNodes"] == 2);
    let member = format!("/nodes/{}", text(&pool["nodes"][0]["name"]));
    for (path, noun, edits) in [
        ("/pools/base", "pool", [1, 2].map(|it| json!({"pool": {"priority": it}}))),
        ("/nodes/server-1", "node", ["a", "b"].map(|it| json!({"placement": {"zone": it}}))),
        (&member, "node", ["a", "b"].map(|it| json!({"placement": {"tag": [it]}}))),
        (
            "/connections/hetzner",
            "connection",
            ["nbg1", "hel1"].map(|it| json!({"settings": {"region": it}})),
        ),
    ] {
        let version = demo.get(path)["version"].take();
        let [first, stale] = edits.map(|mut edit| {
            edit["version"] = version.clone();
            edit
        });
        let saved = demo.ok(&format!("PATCH {path}"), first);
        demo.refuses(
            &format!("PATCH {path}"),
            stale,
            409,
            &format!("The {noun} changed while you were editing it."),
        );
        assert_eq!(demo.get(path)["version"], saved["version"]);
    }
    a_stored_secret_is_sent_nowhere_else(&demo);
    a_list_comes_in_pages(&demo);

    let preview = demo.ok("DELETE /pools/base?dryRun=true", Value::Null);
    assert_eq!(preview["effect"]["nodes"].as_array().unwrap().len(), 2);
    let refusal = demo.refuses("DELETE /pools/base?consent=yes", Value::Null, 428, "consent");
    assert_eq!(refusal["subject"]["token"], preview["consent"]);
    let removal = demo.ok(
        &format!("DELETE /pools/base?wait=true&consent={}", text(&preview["consent"])),
        Value::Null,
    );
    assert_eq!(
        (&removal["state"], demo.get("/pools").as_array().unwrap().len()),
        (&json!("gone"), 1)
    );
    demo.refuses("GET /pools/base", Value::Null, 404, "base");

    demo.refuses("PATCH /pools/burst", json!({"pool": {"mxa": 1}}), 400, "unknown field `mxa`");
    demo.refuses("PATCH /pools/burst", json!({"name": "other", "pool": {}}), 400, "given twice");
    demo.refuses(
        "PUT /spending/cap",
        json!({"cluster": "default", "maxHourly": -1}),
        422,
        "0 or more",
    );
    // A misspelt dry run must not be a real one.
    demo.refuses("PATCH /pools/burst?dryrun=true", json!({"pool": {"priority": 1}}), 400, "dryRun");
    demo.refuses("PATCH /pools/burst?dryRun=1", json!({"pool": {"priority": 1}}), 400, "dryRun");
    demo.refuses(
        "POST /device/token",
        json!({"deviceCode": "a".repeat(9000)}),
        413,
        "at most 8192 bytes",
    );
}

fn a_stored_secret_is_sent_nowhere_else(demo: &Demo) {
    for force in [false, true] {
        let moved = json!({"force": force, "settings": {"endpoint": "https://other.example"}});
        demo.refuses("PATCH /connections/hetzner", moved, 422, "give token again");
    }
    let command =
        json!({"name": "a", "provider": "hetzner", "settings": {"credentialCommand": ["true"]}});
    demo.refuses("POST /connections", command, 400, "unknown field `credentialCommand`");
    assert_eq!(demo.get("/connections/hetzner")["endpoint"], Value::Null);
}

fn a_list_comes_in_pages(demo: &Demo) {
    for path in ["/drivers", "/offers"] {
        let (mut all, mut query) = (Vec::new(), Some(String::new()));
        while let Some(cursor) = query {
            let (_, mut page) = demo.call(
                &demo.token("admin"),
                &format!("GET {path}?limit=4{cursor}"),
                &Value::Null,
            );
            assert!(
                (1..=4).contains(&page["data"].as_array().unwrap().len())
                    && page["total"].as_u64() > Some(4)
            );
            all.append(page["data"].as_array_mut().unwrap());
            query = page["next"].as_str().map(|next| format!("&cursor={next}"));
        }
        assert_eq!(json!(all), demo.get(&format!("{path}?limit=1000")));
    }
    demo.refuses("GET /pools?limit=1001", Value::Null, 400, "from 1 to 1000");
}
