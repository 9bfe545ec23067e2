//! A cloud that is a function. Nothing here opens a socket.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock, Mutex};

use geass_host::model::manifest::SECTION;
use geass_host::model::{Attempt, CreateRequest, Created, Manifest, Result, Timestamp};
use geass_host::transport::{Boxed, Failure, Request, Resolver, Response, Transport};
use geass_host::{Connection, ConnectionConfig, Driver, DriverFile, Host, RuntimeClock};

pub const TOKEN: &str = "s3cr3t-Tok3n/with+odd=characters-0123456789";
pub const START_MS: u64 = 1_800_000_000_000;

pub static HOST: LazyLock<Host> = LazyLock::new(new_host);

pub fn new_host() -> Host {
    Host::new().unwrap().with_compile_cache(concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled"))
}

static MISBEHAVING: LazyLock<Driver> =
    LazyLock::new(|| HOST.load(&DriverFile::parse(component()).unwrap()).unwrap());

pub fn component() -> &'static [u8] {
    geass_test_guests::component("misbehaving").unwrap()
}

/// The misbehaving component with its manifest's section renamed, so that it has none.
pub fn without_manifest() -> Vec<u8> {
    let mut bytes = component().to_vec();
    let at = memchr::memmem::rfind(&bytes, SECTION.as_bytes()).unwrap();
    bytes[at] = b'x';
    bytes
}

fn manifest_text(tables: &str) -> String {
    format!(
        "format = 1\nid = \"test\"\nname = \"Test\"\ndescription = \"\"\nversion = \"1\"\n\
         region = {{ meaning = \"\", pattern = \"[a-z0-9-]+\" }}\n{tables}"
    )
}

pub fn manifest_with(tables: &str) -> Result<Manifest> {
    Manifest::parse(manifest_text(tables).as_bytes())
}

/// The misbehaving component under a manifest with these `credentials`, `auth` and `hosts`.
pub fn driver_with(tables: &str) -> Driver {
    let manifest = manifest_text(tables);
    let component = geass_pack::with_manifest(without_manifest(), manifest.as_bytes()).unwrap();
    HOST.load(&DriverFile::parse(component).unwrap()).unwrap()
}

type Answer = Box<dyn FnMut(&Request) -> Result<Response, Failure> + Send>;

pub struct Cloud {
    answer: Mutex<Answer>,
    seen: Mutex<Vec<Request>>,
}

impl Cloud {
    pub fn new(
        answer: impl FnMut(&Request) -> Result<Response, Failure> + Send + 'static,
    ) -> Arc<Self> {
        Arc::new(Self { answer: Mutex::new(Box::new(answer)), seen: Mutex::default() })
    }

    pub fn calm() -> Arc<Self> {
        Self::new(|_| reply(200, "fine"))
    }

    pub fn seen(&self) -> Vec<Request> {
        self.seen.lock().unwrap().clone()
    }
}

impl Transport for Cloud {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        Box::pin(async move {
            tokio::task::yield_now().await;
            self.seen.lock().unwrap().push(request.clone());
            self.answer.lock().unwrap()(request)
        })
    }
}

/// The same cloud a second away, so that calls begun together are all under way at once.
pub struct Distant(pub Arc<Cloud>);

impl Transport for Distant {
    fn send<'a>(&'a self, request: &'a Request) -> Boxed<'a, Result<Response, Failure>> {
        Box::pin(async move {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            self.0.send(request).await
        })
    }
}

pub struct ResolvesTo(pub Vec<&'static str>);

impl Resolver for ResolvesTo {
    fn resolve<'a>(&'a self, _: &'a str) -> Boxed<'a, std::io::Result<Vec<IpAddr>>> {
        Box::pin(async move { Ok(self.0.iter().map(|address| address.parse().unwrap()).collect()) })
    }
}

pub fn reply(status: u16, body: impl ToString) -> Result<Response, Failure> {
    reply_with(status, &[], body)
}

pub fn reply_with(
    status: u16,
    headers: &[(&str, &str)],
    body: impl ToString,
) -> Result<Response, Failure> {
    let headers = headers.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    Ok(Response::new(status, headers.collect(), body.to_string().into_bytes()))
}

pub fn offline(cloud: &Arc<Cloud>) -> ConnectionConfig {
    ConnectionConfig::new()
        .transport(cloud.clone())
        .resolver(Arc::new(ResolvesTo(vec!["10.0.0.1"])))
        .clock(Arc::new(RuntimeClock::starting_at(Timestamp::from_millis(START_MS))))
}

pub fn connect_with(mode: &str, config: ConnectionConfig) -> Connection {
    MISBEHAVING.connect(config.credential("mode", mode).credential("token", TOKEN)).unwrap()
}

pub fn connect(mode: &str, cloud: &Arc<Cloud>) -> Connection {
    connect_with(mode, offline(cloud))
}

pub fn request() -> CreateRequest {
    CreateRequest::new("web".parse().unwrap(), "prod".parse().unwrap(), "small")
}

pub async fn create_in(
    connection: &Connection,
    request: &CreateRequest,
    attempt: &mut Attempt,
) -> Result<Created> {
    connection.create(request, attempt, |_| async { Ok(()) }).await
}

pub async fn create(connection: &Connection) -> Result<Created> {
    create_in(connection, &request(), &mut connection.new_attempt()).await
}
