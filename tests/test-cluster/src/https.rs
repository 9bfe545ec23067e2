//! The cluster's certificate authority, and just enough of an HTTPS server for curl and a webhook.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::{CONTROL_PLANE_ADDRESS, CONTROL_PLANE_PRIVATE_ADDRESS, lock};

pub const INSTALLER_HOST: &str = "get.k3s.io";
/// That of the Service `kubernetes`, by which pods reach the API.
const SERVICE_ADDRESS: &str = "10.43.0.1";

/// A process has one cluster.
pub static IDENTITY: LazyLock<Identity> = LazyLock::new(|| {
    let addresses = ["127.0.0.1", CONTROL_PLANE_ADDRESS, CONTROL_PLANE_PRIVATE_ADDRESS];
    Identity::new(&[&addresses[..], &[INSTALLER_HOST, SERVICE_ADDRESS]].concat())
        .expect("certificates")
});

/// One certificate for all of the cluster's servers.
pub struct Identity {
    pub authority: CertifiedIssuer<'static, KeyPair>,
    pub authority_pem: String,
    names: Mutex<Vec<String>>,
    pub key: KeyPair,
}

pub struct Exchange {
    pub caller: IpAddr,
    pub path: String,
    pub body: String,
    stream: StreamOwned<ServerConnection, TcpStream>,
}

impl Identity {
    fn new(names: &[&str]) -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "Geass test cluster");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;
        let key = KeyPair::generate()?;
        let names = Mutex::new(names.iter().map(ToString::to_string).collect());
        Ok(Self { authority_pem: authority.pem(), authority, names, key })
    }

    pub fn add_names(&self, names: &[String]) {
        lock(&self.names).extend_from_slice(names);
    }

    pub fn certificate(&self) -> rcgen::Certificate {
        let params = CertificateParams::new(lock(&self.names).clone());
        params.and_then(|it| it.signed_by(&self.key, &self.authority)).expect("a certificate")
    }

    pub fn server_config(&self) -> Arc<ServerConfig> {
        let key = PrivatePkcs8KeyDer::from(self.key.serialize_der());
        #[expect(deprecated, reason = "ring is the only provider that the workspace builds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("TLS versions")
            .with_no_client_auth()
            .with_single_cert(vec![self.certificate().der().clone()], key.into());
        Arc::new(config.expect("a TLS set-up"))
    }

    /// A Kubernetes user's certificate and then its key, as PEM.
    pub fn client(&self, user: &str, group: &str) -> String {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, user);
        params.distinguished_name.push(DnType::OrganizationName, group);
        let key = KeyPair::generate().expect("a key");
        params.signed_by(&key, &self.authority).expect("a certificate").pem() + &key.serialize_pem()
    }

    /// Answers each connection on a thread of its own, until the cluster ends.
    pub fn serve(
        &self,
        address: (&str, u16),
        answer: impl Fn(&mut Exchange) -> io::Result<()> + Send + Sync + 'static,
    ) {
        self.serve_some(address, Some, answer);
    }

    /// The same for the connections that `divert` hands back.
    pub fn serve_some(
        &self,
        address: (&str, u16),
        divert: impl Fn(TcpStream) -> Option<TcpStream> + Send + Sync + 'static,
        answer: impl Fn(&mut Exchange) -> io::Result<()> + Send + Sync + 'static,
    ) {
        let shared = Arc::new((divert, answer));
        let listener = TcpListener::bind(address).expect("a free port in the cluster");
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let (divert, answer) = &*shared;
                    let Some(socket) = divert(socket) else { return Ok(()) };
                    let mut exchange = Exchange::read(socket, IDENTITY.server_config())?;
                    answer(&mut exchange)?;
                    exchange.stream.conn.send_close_notify();
                    exchange.stream.flush()
                });
            }
        });
    }
}

/// Whether the client's first message, which is left unread, is curl's. Of the clients here, only
/// OpenSSL offers `encrypt_then_mac`, just before `extended_master_secret`.
pub fn is_curl(socket: &TcpStream) -> bool {
    const EXTENSIONS: [u8; 8] = [0, 22, 0, 0, 0, 23, 0, 0];
    let mut hello = [0; 2048];
    let length = socket.peek(&mut hello).unwrap_or(0);
    hello[..length].windows(EXTENSIONS.len()).any(|bytes| bytes == EXTENSIONS)
}

/// Passes bytes both ways until the connection ends.
pub fn forward(client: &TcpStream, address: &str) -> io::Result<()> {
    let server = TcpStream::connect(address)?;
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        to.set_nodelay(true)?;
        io::copy(&mut from, &mut to).ok();
        to.shutdown(Shutdown::Both)
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(client, &server));
        copy(&server, client)
    })
}

impl Exchange {
    fn read(socket: TcpStream, config: Arc<ServerConfig>) -> io::Result<Self> {
        let caller = socket.peer_addr()?.ip();
        let connection = ServerConnection::new(config).map_err(io::Error::other)?;
        let mut reader = BufReader::new(StreamOwned::new(connection, socket));
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let path =
            head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default().into();
        let length =
            head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
        let body = io::read_to_string(reader.by_ref().take(length.unwrap_or(0)))?;
        Ok(Self { caller, path, body, stream: reader.into_inner() })
    }

    /// The reply ends when the connection does.
    pub fn reply(&mut self, status: u16, body: &str) -> io::Result<()> {
        write!(self.stream, "HTTP/1.0 {status} -\r\nContent-Type: application/json\r\n\r\n{body}")?;
        self.stream.flush()
    }

    pub fn wait_for_hang_up(&mut self) {
        io::copy(&mut self.stream, &mut io::sink()).ok();
    }
}
