//! No credential reaches the driver's memory, and nothing private reaches any output.

use std::io::Write;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use geass_host::Limits;
use geass_host::transport::{Exchange, Recorder};
use memchr::memmem::find;

use crate::support::*;

#[derive(Clone, Default)]
struct Output(Arc<Mutex<Vec<u8>>>);

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl Recorder for Output {
    fn record(&self, exchange: Exchange) {
        let reply = exchange.outcome.unwrap();
        let head = format!("{:?} {:?}", exchange.request.headers, reply.headers);
        self.0.lock().unwrap().extend([head.as_bytes(), &reply.body].concat());
    }
}

impl Output {
    fn capture_logs(&self) -> tracing::subscriber::DefaultGuard {
        let output = self.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::TRACE)
            .with_writer(move || output.clone());
        tracing::subscriber::set_default(subscriber.finish())
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.0.lock().unwrap()).into_owned()
    }
}

#[tokio::test(start_paused = true)]
async fn the_guests_memory_and_the_most_verbose_output_hold_no_credential() {
    let forms = [
        TOKEN.to_owned(),
        STANDARD.encode(TOKEN),
        form_urlencoded::byte_serialize(TOKEN.as_bytes()).collect(),
        TOKEN.replace('/', "\\/"),
    ];
    let echo = format!("witness-of-the-reply {}", forms.join(" "));
    let cloud = Cloud::new(move |request| match request.method.as_str() {
        "GET" => {
            reply_with(400, &[("x-echo", &echo), ("set-cookie", "session=private-cookie")], &echo)
        }
        _ => reply(200, "taken"),
    });
    let mut roomy = Limits::default();
    roomy.request_bytes = 16 << 20;
    let output = Output::default();
    let config = offline(&cloud).limits(roomy).recorder(Arc::new(output.clone()));
    let connection = connect_with("dump-memory", config.clone());
    let _logs = output.capture_logs();
    create(&connection).await.unwrap();

    let seen = cloud.seen();
    let (memory, shown) = (
        &seen[1].body,
        format!(
            "{} {connection:?} {seen:?} {:?}",
            output.text(),
            config.credential("token", TOKEN)
        ),
    );
    assert_eq!(seen[0].header("x-api-key"), Some(TOKEN));
    assert!(
        find(memory, b"witness-of-the-reply").is_some(),
        "the search covers what the guest was given"
    );
    assert!(
        shown.contains("witness-of-the-reply") && shown.contains("operation=\"create\""),
        "{shown}"
    );
    for secret in forms.iter().map(|form| &form[..24]).chain(["private-cookie"]) {
        assert!(find(memory, secret.as_bytes()).is_none(), "the guest's memory holds {secret}");
        assert!(!shown.contains(secret), "the output holds {secret}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_driver_that_logs_or_returns_the_user_data_shows_none_of_it() {
    let connection = connect("tell-user-data", &Cloud::calm());
    let mut request = request();
    request.user_data =
        "#cloud-config\nkey: AAAAB3NzaC1lZDI1NTE5AAAAIPrivateHostKeyMaterial\n".into();
    let output = Output::default();
    let _logs = output.capture_logs();
    let error = create_in(&connection, &request, &mut connection.new_attempt()).await.unwrap_err();
    assert!(error.message.starts_with("[redacted]") && error.message.len() < 16, "{error}");
    let shown = format!("{} {request:?}", output.text());
    assert!(shown.contains("[redacted]") && !shown.contains("HostKey"), "{shown}");
}

#[tokio::test(start_paused = true)]
async fn a_root_password_in_a_refusal_is_not_shown() {
    let cloud = Cloud::new(|_| reply(422, r#"{"root_password":"hunter2hunter2"}"#));
    let error = create(&connect("send POST /things", &cloud)).await.unwrap_err();
    assert!(
        error.message.contains("root_password") && !error.message.contains("hunter2"),
        "{error}"
    );
}
