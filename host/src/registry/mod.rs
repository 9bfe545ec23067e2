//! Drivers in OCI registries, in the CNCF Wasm OCI artifact layout.

mod login;
mod reference;
mod session;

use geass_model::{ErrorKind, Result};
use serde_json::{Value, json};

pub use self::login::Login;
pub use self::reference::Reference;
use self::reference::is_digest;
use self::session::Session;
use crate::transport::Transport;
use crate::{Clock, DriverFile, Signature, SystemClock, sha256};

#[doc(hidden)]
pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
/// The layout allows one layer, so the signature is an annotation of the manifest.
const SIGNATURE_ANNOTATION: &str = "dev.geass.signature";

/// What a registry held.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Pulled {
    /// The driver. Its bytes match the digest that the registry's manifest gives.
    pub file: DriverFile,
    /// The signature published with it, not yet checked.
    pub signature: Option<Signature>,
    /// The reference with the digest of that manifest.
    pub pinned: Reference,
}

#[doc(hidden)]
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(sha256(bytes)))
}

#[doc(hidden)]
pub fn descriptor(media_type: &str, bytes: &[u8]) -> Value {
    json!({ "mediaType": media_type, "digest": digest(bytes), "size": bytes.len() })
}

/// Fetches a driver. Registries on loopback are spoken to in plain HTTP, and all others in HTTPS.
pub async fn pull(
    transport: &dyn Transport,
    reference: &Reference,
    login: Option<&Login>,
) -> Result<Pulled> {
    let mut session = Session::new(transport, login, reference, "pull")?;
    let mut request = session.request("GET", &format!("manifests/{}", reference.version()))?;
    request.headers.push(("accept".into(), MANIFEST_TYPE.into()));
    let manifest = session.send(request).await?.body;
    let pinned = Reference { digest: Some(digest(&manifest)), ..reference.clone() };
    if reference.digest.is_some() && pinned != *reference {
        return Err(
            session.error(ErrorKind::Denied, "the registry's manifest does not have that digest")
        );
    }

    let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
    let layer = match manifest["layers"].as_array().map(Vec::as_slice) {
        Some([layer]) if layer["mediaType"] == LAYER_TYPE => {
            layer["digest"].as_str().filter(|it| is_digest(it))
        }
        _ => None,
    };
    let not_wasm = "it is not a Wasm OCI artifact; publish a driver with `geass drivers push`";
    let layer = layer.ok_or_else(|| session.error(ErrorKind::Invalid, not_wasm))?;
    let mut request = session.request("GET", &format!("blobs/{layer}"))?;
    request.max_reply_bytes = DriverFile::MAX_BYTES;
    let component = session.send(request).await?.body;
    if digest(&component) != layer {
        return Err(session.error(
            ErrorKind::Denied,
            "the component was altered: it does not have the digest that its manifest gives",
        ));
    }
    let unusable = |what: &str, error| {
        session.error(ErrorKind::Invalid, &format!("cannot use its {what}: {error}"))
    };
    let signature = manifest["annotations"][SIGNATURE_ANNOTATION]
        .as_str()
        .map(|text| Signature::parse(text.as_bytes()));
    Ok(Pulled {
        signature: signature.transpose().map_err(|error| unusable("signature", error))?,
        file: DriverFile::parse(component).map_err(|error| unusable("component", error))?,
        pinned,
    })
}

/// Publishes a driver, and gives the reference with its digest. With no tag, the tag is `latest`.
pub async fn push(
    transport: &dyn Transport,
    reference: &Reference,
    login: Option<&Login>,
    file: &DriverFile,
    signature: Option<&Signature>,
) -> Result<Reference> {
    let config = json!({
        "created": SystemClock.now(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [file.digest()],
        "component": { "imports": file.imports(), "exports": file.exports() },
    });
    let (config, driver) = (config.to_string(), file.manifest());
    let mut manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": descriptor(CONFIG_TYPE, config.as_bytes()),
        "layers": [descriptor(LAYER_TYPE, file.bytes())],
        "annotations": {
            "org.opencontainers.image.title": driver.id,
            "org.opencontainers.image.description": driver.description,
            "org.opencontainers.image.version": driver.version,
        },
    });
    if let Some(signature) = signature {
        manifest["annotations"][SIGNATURE_ANNOTATION] = signature.to_base64().into();
    }
    let blobs = [config.as_bytes(), file.bytes()];
    publish(transport, reference, login, manifest.to_string().as_bytes(), &blobs).await
}

/// Uploads the blobs, and then the manifest that names them.
#[doc(hidden)]
pub async fn publish(
    transport: &dyn Transport,
    reference: &Reference,
    login: Option<&Login>,
    manifest: &[u8],
    blobs: &[&[u8]],
) -> Result<Reference> {
    let mut session = Session::new(transport, login, reference, "pull,push")?;
    if reference.digest.is_some() {
        return Err(session
            .error(ErrorKind::Invalid, "push to a tag; the digest follows from what is pushed"));
    }
    for blob in blobs {
        upload(&mut session, blob).await?;
    }
    let mut request = session.request("PUT", &format!("manifests/{}", reference.version()))?;
    request.headers.push(("content-type".into(), MANIFEST_TYPE.into()));
    request.body = manifest.to_vec();
    let pinned = Reference { digest: Some(digest(&request.body)), ..reference.clone() };
    session.send(request).await.map(|_| pinned)
}

/// Uploads a blob in one piece.
async fn upload(session: &mut Session<'_>, bytes: &[u8]) -> Result<()> {
    let started = session.send(session.request("POST", "blobs/uploads/")?).await?;
    let location = started
        .header("location")
        .ok_or_else(|| session.error(ErrorKind::Unavailable, "it gave no place to upload to"))?;
    let (digest, joint) = (digest(bytes), if location.contains('?') { '&' } else { '?' });
    let mut request = session.request("PUT", &format!("{location}{joint}digest={digest}"))?;
    request.headers.push(("content-type".into(), "application/octet-stream".into()));
    request.body = bytes.to_vec();
    session.send(request).await.map(drop)
}
