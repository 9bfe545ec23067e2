//! The cluster's certificate authority, and just enough of an HTTPS server for curl and a webhook.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::{Arc, LazyLock};
use std::thread;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub const INSTALLER_HOST: &str = "get.k3s.io";

/// A process has one cluster.
pub static IDENTITY: LazyLock<Identity> =
    LazyLock::new(|| Identity::new(&["127.0.0.1", INSTALLER_HOST]).expect("certificates"));

/// One certificate for all of the cluster's servers.
pub struct Identity {
    pub authority_pem: String,
    pub certificate: rcgen::Certificate,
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
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let certificate = CertificateParams::new(names)?.signed_by(&key, &authority)?;
        Ok(Self { authority_pem: authority.pem(), certificate, key })
    }

    /// Answers each connection on a thread of its own, until the cluster ends.
    pub fn serve(
        &self,
        address: (&str, u16),
        answer: impl Fn(&mut Exchange) -> io::Result<()> + Send + Sync + 'static,
    ) {
        let key = PrivatePkcs8KeyDer::from(self.key.serialize_der());
        #[expect(deprecated, reason = "ring is the only provider that the workspace builds")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .expect("TLS versions")
            .with_no_client_auth()
            .with_single_cert(vec![self.certificate.der().clone()], key.into());
        let shared = Arc::new((Arc::new(config.expect("a TLS set-up")), answer));
        let listener = TcpListener::bind(address).expect("a free port in the cluster");
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let (config, answer) = &*shared;
                    let mut exchange = Exchange::read(socket, config.clone())?;
                    answer(&mut exchange)?;
                    exchange.stream.conn.send_close_notify();
                    exchange.stream.flush()
                });
            }
        });
    }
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
