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
    fn capture_logs(&self) -> impl Sized {
        let output = self.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_max_level(tracing::Level::TRACE)
            .with_writer(move || output.clone());
        // While `tracing` knows of one subscriber alone, a thread that has none disables each log
        // statement that it reaches first, for every thread.
        let second = tracing::Dispatch::new(tracing::subscriber::NoSubscriber::new());
        (second, tracing::subscriber::set_default(subscriber.finish()))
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

#[tokio::test(start_paused = true)]
async fn queries_bodies_and_printed_output_are_logged_in_order_and_redacted() {
    let answer = "\u{feff}{\"id\":\"vm-7\",\"root_password\":\"hunter2hunter2\"}";
    let connection = connect("print", &Cloud::new(move |_| reply(200, answer)));
    let mut request = request();
    request.user_data = "#cloud-config\npin: hush\nkey: AAAAB3NzaC1lZDI1NTE5HostKey\n".into();
    let output = Output::default();
    let _logs = output.capture_logs();
    create_in(&connection, &request, &mut connection.new_attempt()).await.unwrap_err();

    let shown = output.text();
    let mut rest = shown.as_str();
    for part in [
        "stdout: before [2J\n",
        "stdout: [redacted]\n",
        "query: zone=north&root_password=%5Bredacted%5D\n",
        "request body: {",
        "\"plan\":\"tiny\"",
        "reply body: {\"id\":\"vm-7\",\"root_password\":\"[redacted]\"}\n",
        "stderr: last words\n",
    ] {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in:\n{shown}")).1;
    }
    let encoded = STANDARD.encode(&request.user_data);
    for secret in ["hush", "HostKey", "hunter2", "in-the-query", &encoded[20..40], &TOKEN[..12]] {
        assert!(!shown.contains(secret), "{secret} is in:\n{shown}");
    }
}

#[tokio::test(start_paused = true)]
async fn printed_output_past_the_limit_is_dropped_and_the_call_goes_on() {
    let mut limits = Limits::default();
    // Three lines with their overhead, and the start of a fourth.
    limits.log_bytes = 3 * (7 + 64) + 4;
    let connection = connect_with("print-flood", offline(&Cloud::calm()).limits(limits));
    let output = Output::default();
    let _logs = output.capture_logs();
    connection.verify().await.unwrap();
    let shown = output.text();
    let of_driver = shown.lines().filter(|line| line.contains("geass_driver"));
    let printed = Vec::from_iter(of_driver.map(|line| line.split_once("stdout: ").unwrap().1));
    assert_eq!(
        printed,
        ["line 0", "line 1", "line 2", "the rest was dropped (limit `log_bytes`: 217)"]
    );
}
