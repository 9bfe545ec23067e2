//! Sign-in, sessions and tokens.

use serde_json::{Value, json};

use super::demo::Demo;
use crate::user::text;

fn between<'a>(text: &'a str, start: &str, end: char) -> &'a str {
    text.split_once(start).unwrap().1.split(end).next().unwrap()
}

#[test]
fn a_session_needs_the_password_and_a_change_needs_the_pages_token() {
    let demo = Demo::start();
    let form = format!("user=Demo&password={}&next=%2Fpools", text(&demo.info["password"]));
    let stranger = demo.http("GET /pools?q=a", &[], "");
    assert_eq!(stranger.header("location"), Some("/sign-in?next=%2Fpools%3Fq%3Da"));
    for elsewhere in [("sec-fetch-site", "same-site"), ("origin", "https://other.example")] {
        assert_eq!(demo.http("POST /sign-in", &[elsewhere], &form).status, 403);
    }
    let signed_in = demo.http("POST /sign-in", &[], &form);
    let cookie = signed_in.header("set-cookie").unwrap();
    assert!(
        cookie.contains("; HttpOnly; SameSite=Lax")
            && signed_in.header("location") == Some("/pools")
    );
    let cookie = ("cookie", cookie.split(';').next().unwrap());

    let page = demo.http("GET /pools", &[cookie], "");
    let policy = page.header("content-security-policy").unwrap();
    assert!(
        policy.starts_with("default-src 'none'")
            && !policy.contains("unsafe")
            && !policy.contains("http")
    );
    let html = String::from_utf8(page.body).unwrap();
    let csrf = between(&html, r#"name="csrf-token" content=""#, '"');
    let (line, body) = ("PATCH /api/v1/pools/base", r#"{"pool": {"priority": 1}}"#);
    assert_eq!(demo.http(line, &[cookie], body).status, 403);
    assert_eq!(demo.http(line, &[cookie, ("x-csrf-token", "guess")], body).status, 403);
    assert_eq!(
        demo.http(line, &[cookie, ("x-csrf-token", csrf), ("authorization", "Bearer bad")], body)
            .status,
        401
    );
    assert_eq!(demo.http("POST /demo/load", &[cookie], "0").status, 403);
    assert_eq!(demo.get("/pools/base")["spec"]["priority"], Value::Null);
    assert_eq!(demo.http(line, &[cookie, ("x-csrf-token", csrf)], body).status, 200);
    assert!(demo.log().contains(r#"user demo: pools_update "base" is done"#));

    // The load on the page reaches the operator.
    demo.until("/overview", |it| {
        it["usage"]["pods"]["requested"] == 24 && it["spending"]["hourlyRate"].as_f64() > Some(0.0)
    });
    assert_eq!(demo.http("POST /demo/load", &[cookie, ("x-csrf-token", csrf)], "50").status, 204);
    let overview = demo.until("/overview", |it| it["usage"]["pods"]["requested"] == 50);
    let rates = overview["rates"].as_array().unwrap();
    assert!(rates[0][1].as_f64() < rates[rates.len() - 1][1].as_f64(), "{overview}");
    assert!(overview["highestHourlyRate"].as_f64() > overview["spending"]["hourlyRate"].as_f64());

    assert_eq!(demo.http("POST /sign-out", &[cookie], "").status, 403);
    assert_eq!(demo.http("POST /sign-out", &[cookie], &format!("csrf={csrf}")).status, 303);
    assert_eq!(demo.http("GET /api/v1/pools", &[cookie], "").status, 401);

    // A name that no user has is limited alike, and then the right password does not help.
    for name in ["demo", "nobody"] {
        let tries = (0..20).map(|_| {
            demo.http("POST /sign-in", &[], &format!("user={name}&password=wrong")).status
        });
        assert!((5..8).contains(&tries.take_while(|status| *status == 401).count()));
    }
    assert_eq!(demo.http("POST /sign-in", &[], &form).status, 429);
}

#[test]
fn a_token_is_shown_once_never_outlasts_its_maker_and_ends_when_revoked() {
    let demo = Demo::start();
    let made =
        demo.ok("POST /tokens", json!({"name": "ci", "role": "viewer", "expiresInDays": 365}));
    let secret = text(&made["secret"]);
    assert_eq!(made["expiresAt"], demo.get("/identity")["expiresAt"]);
    assert!(!demo.get("/tokens").to_string().contains(secret.rsplit('_').next().unwrap()));
    assert_eq!(demo.call(&secret, "GET /identity", &Value::Null).1["data"]["role"], "viewer");
    demo.ok(&format!("DELETE /tokens/{}?dryRun=true", text(&made["id"])), Value::Null);
    assert_eq!(demo.call(&secret, "GET /pools", &Value::Null).0, 200);
    demo.ok(&format!("DELETE /tokens/{}", text(&made["id"])), Value::Null);
    assert_eq!(demo.call(&secret, "GET /pools", &Value::Null).0, 401);
    demo.refuses(
        "POST /tokens",
        json!({"name": "a", "role": "admin", "expiresInDays": 0}),
        400,
        "from 1 to 365",
    );

    let codes = demo.ok("POST /device/code", Value::Null);
    let (code, collect) = (text(&codes["userCode"]), json!({"deviceCode": codes["deviceCode"]}));
    let approval =
        |code: &str| json!({"code": code, "name": "a", "role": "observer", "expiresInDays": 1});
    demo.refuses(
        "POST /device/approval",
        approval(&code.replacen(|_| true, "A", 1)),
        422,
        "letter by letter",
    );
    assert_eq!(demo.ok("POST /device/token", collect.clone()), Value::Null);
    demo.ok("POST /device/approval", approval(&code.to_lowercase().replace('-', " ")));
    assert_eq!(demo.ok("POST /device/token", json!({"deviceCode": code})), Value::Null);
    assert_eq!(demo.ok("POST /device/token", collect.clone())["role"], "observer");
    assert_eq!(demo.ok("POST /device/token", collect), Value::Null);
}
