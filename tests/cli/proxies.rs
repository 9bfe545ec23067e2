//! The way to the Kubernetes API follows kubectl's rules.

use std::io::Read;
use std::net::TcpListener;

use serde_json::json;

use crate::user::{User, kill};

#[test]
fn kubernetes_is_reached_through_the_proxy_that_kubectl_would_use() {
    const CONNECT: &[u8] = b"CONNECT 127.0.0.1:1 ";
    const TLS_HANDSHAKE: &[u8] = b"\x16\x03";
    // One listener is the proxy or the server, and the first bytes tell which it was taken for.
    for (server, own_proxy, start) in [
        ("127.0.0.1:1", true, CONNECT),
        ("cluster.invalid:6443", false, b"CONNECT cluster.invalid:6443 "),
        ("LISTENER", false, TLS_HANDSHAKE),
    ] {
        let (user, listener) = (User::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let address = listener.local_addr().unwrap().to_string();
        let proxy = format!("http://{address}");
        let cluster = json!({
            "server": format!("https://{}", server.replace("LISTENER", &address)),
            "insecure-skip-tls-verify": true,
            "proxy-url": own_proxy.then_some(&proxy),
        });
        let config = json!({
            "current-context": "a",
            "clusters": [{"name": "a", "cluster": cluster}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        });
        user.write("config", config.to_string());
        let mut command = user.command("pools list --kubeconfig config");
        let mut child =
            command.envs((!own_proxy).then_some(("HTTPS_PROXY", &proxy))).spawn().unwrap();
        listener.set_nonblocking(true).unwrap();
        let mut stream = loop {
            assert_eq!(child.try_wait().unwrap(), None, "{server} was never dialled");
            match listener.accept() {
                Ok((stream, _)) => break stream,
                Err(_) => std::thread::sleep(std::time::Duration::from_millis(10)),
            }
        };
        let mut first = vec![0; start.len()];
        stream.set_nonblocking(false).unwrap();
        stream.read_exact(&mut first).unwrap();
        kill(child);
        assert_eq!(first, start, "{server}");
    }
}
