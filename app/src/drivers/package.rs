//! A driver on its way to or from an OCI registry.

use base64::prelude::{BASE64_STANDARD, Engine};
use geass_host::registry::{self, Login, Reference};
use geass_host::transport::HttpTransport;
use geass_host::{DriverFile, Signature};
use geass_model::ErrorKind;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::changes::Action;
use crate::{App, Error, Operation, Result};

/// A driver's component, as base64.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct Component(pub DriverFile);

impl From<Component> for String {
    fn from(component: Component) -> Self {
        BASE64_STANDARD.encode(component.0.bytes())
    }
}

impl TryFrom<String> for Component {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        let bytes = BASE64_STANDARD.decode(text).map_err(|_| Error::invalid("it is not base64"))?;
        Ok(Self(DriverFile::parse(bytes)?))
    }
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Package {
    pub component: Component,
    /// As base64.
    pub signature: Option<String>,
    /// The file, or the OCI reference with its digest.
    pub source: String,
}

impl Package {
    pub(super) fn signature(&self) -> Result<Option<Signature>> {
        Ok(self.signature.as_ref().map(|text| Signature::parse(text.as_bytes())).transpose()?)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pull {
    pub reference: String,
    /// PEM certificates to trust besides the system's.
    pub ca_bundle: Option<String>,
}

impl Operation for Pull {
    type Response = Package;

    async fn run(self, app: &App) -> Result<Package> {
        let (reference, transport) =
            (self.reference.parse()?, HttpTransport::new(self.ca_bundle.as_deref())?);
        let pulled =
            registry::pull(&transport, &reference, login(app, &reference).as_ref()).await?;
        let signature = pulled.signature.as_ref().map(Signature::to_base64);
        Ok(Package {
            component: Component(pulled.file),
            signature,
            source: pulled.pinned.to_string(),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Push {
    pub package: Package,
    pub reference: String,
    pub ca_bundle: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Pushed {
    pub reference: String,
    pub digest: String,
    pub signed: bool,
}

impl Operation for Push {
    type Response = Pushed;

    async fn run(self, app: &App) -> Result<Pushed> {
        let (reference, transport) =
            (self.reference.parse()?, HttpTransport::new(self.ca_bundle.as_deref())?);
        let (file, signature) = (&self.package.component.0, self.package.signature()?);
        let (login, signed) = (login(app, &reference), signature.is_some());
        if self.reference.contains('@') {
            return Err(Error::invalid("push to a tag; the digest follows from what is pushed"));
        }
        if app.changes.is_dry_run() {
            // A read of the tag tries the registry and the login, and shows what would be replaced.
            let replaces = match registry::pull(&transport, &reference, login.as_ref()).await {
                Err(error) if error.kind == ErrorKind::Invalid => None,
                pulled => Some(pulled?.file.digest().to_owned()),
            };
            let action = if replaces.is_some() { Action::Update } else { Action::Create };
            let fields = json!({"digest": file.digest(), "signed": signed, "replaces": replaces});
            app.changes.note(action, "tag", &reference, fields);
        }
        app.changes.end_dry_run()?;
        let how = if signed { "with its signature" } else { "unsigned" };
        app.note(format!("Pushing {}, {how}.", file.manifest().id));
        let pinned =
            registry::push(&transport, &reference, login.as_ref(), file, signature.as_ref())
                .await?;
        Ok(Pushed { reference: pinned.to_string(), digest: file.digest().to_owned(), signed })
    }
}

/// A public driver needs no login, so a broken Docker set-up is only a warning.
pub(crate) fn login(app: &App, reference: &Reference) -> Option<Login> {
    Login::from_docker(reference.registry()).map_err(|error| app.warn(error.message)).ok()?
}
