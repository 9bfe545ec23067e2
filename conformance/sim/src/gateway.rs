//! What something that stands before a cloud may answer in its place.

pub const GATEWAY_BODIES: [&str; 19] = [
    "",
    "null",
    "{}",
    "[]",
    "\"\"",
    "<a/>",
    "<html><body>Not Found</body></html>",
    r#"{"error":{"message":"upstream failed"}}"#,
    r#"{"message":"no route"}"#,
    r#"{"error":"no route"}"#,
    r#"{"error":"Invalid API location.","status":404}"#,
    r#"{"error":{"error_code":"NOT_FOUND","error_message":"no route"}}"#,
    r#"{"errors":[]}"#,
    r#"{"detail":"Not Found"}"#,
    r#"{"code":5,"message":"Not Found"}"#,
    r#"{"code":"404","message":"no route"}"#,
    r#"{"error":{"code":"404","message":"no route"}}"#,
    r#"{"errors":[{"message":"no route"}]}"#,
    r#"{"type":"about:blank","title":"Not Found","status":404}"#,
];
