//! The logins that `docker login` has stored.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use docker_credential::CredentialRetrievalError::{
    HelperCommunicationError, HelperFailure, MalformedHelperResponse, NoCredentialConfigured,
};
use docker_credential::DockerCredential::{IdentityToken, UsernamePassword};
use geass_model::{Error, ErrorKind, Result, decode_text};
use secrecy::SecretString;
use serde_json::Value;

const MAX_BYTES: u64 = 4 << 20;
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";
/// Docker's user name for a secret that is a refresh token.
pub(super) const TOKEN_USER: &str = "<token>";

/// A user and a password at a registry.
#[derive(Clone, Debug)]
pub struct Login {
    pub(super) username: String,
    pub(super) secret: SecretString,
}

impl Login {
    /// That user with that password.
    pub fn new(username: impl Into<String>, password: impl Into<String>) -> Self {
        Self { username: username.into(), secret: password.into().into() }
    }

    /// What Docker's `config.json` (in `DOCKER_CONFIG`, or `~/.docker`) has for `registry`, in the file
    /// or through the credential helper that it names. This blocks.
    pub fn from_docker(registry: &str) -> Result<Option<Self>> {
        let folder = std::env::var_os("DOCKER_CONFIG")
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from);
        match folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))) {
            Some(folder) => Self::from_file(&folder.join("config.json"), registry),
            None => Ok(None),
        }
    }

    fn from_file(path: &Path, registry: &str) -> Result<Option<Self>> {
        let unusable = |why: String| {
            Error::new(ErrorKind::Credentials, format!("cannot use {}: {why}", path.display()))
        };
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| unusable(error.to_string()))?,
        };
        if bytes.len() as u64 > MAX_BYTES {
            return Err(unusable(format!("it is over the limit of {MAX_BYTES} bytes")));
        }
        let text = decode_text(&bytes).map_err(|error| unusable(error.message))?;
        if text.trim().is_empty() {
            return Ok(None);
        }
        let mut config: Value = serde_json::from_str(&text)
            .map_err(|error| unusable(format!("it is not JSON (line {})", error.line())))?;
        remove_empty_strings(&mut config);
        let key = if registry == "docker.io" { DOCKER_HUB_KEY } else { registry };
        match docker_credential::get_credential_from_reader(config.to_string().as_bytes(), key) {
            Ok(UsernamePassword(username, password)) => Ok(Some(Self::new(username, password))),
            Ok(IdentityToken(token)) => Ok(Some(Self::new(TOKEN_USER, token))),
            // A helper fails when it has no such login. Its output may hold a secret.
            Err(NoCredentialConfigured | HelperFailure { .. } | MalformedHelperResponse) => {
                Ok(None)
            }
            Err(HelperCommunicationError) => Err(unusable(
                "its credential helper does not run; put docker-credential-NAME on the PATH".into(),
            )),
            Err(error) => Err(unusable(format!("{error}; run `docker login {registry}` again"))),
        }
    }
}

/// Docker reads `"credsStore": ""` or `"auth": ""` as not set, and the crate does not.
fn remove_empty_strings(value: &mut Value) {
    if let Some(object) = value.as_object_mut() {
        object.retain(|_, value| value != "");
        object.values_mut().for_each(remove_empty_strings);
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use serde_json::json;

    use super::*;

    fn login(config: Value, registry: &str) -> Result<Option<String>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("\u{feff}{config}\r\n")).unwrap();
        let login = Login::from_file(file.path(), registry)?;
        Ok(login.map(|login| format!("{}:{}", login.username, login.secret.expose_secret())))
    }

    #[test]
    fn each_registry_gets_only_its_own_login() {
        let config = json!({ "credsStore": "", "auths": {
            "https://index.docker.io/v1/": { "auth": "bWU6aHVi" },
            "https://a.test/v2/": { "username": "me", "password": "a", "identitytoken": "" },
            "b.test": { "auth": "bWU6", "identitytoken": "b" },
            "c.test": { "auth": "" },
        }});
        for (registry, expected) in [
            ("docker.io", Some("me:hub")),
            ("a.test", Some("me:a")),
            ("b.test", Some("<token>:b")),
            ("c.test", None),
            ("a.test:5000", None),
        ] {
            assert_eq!(login(config.clone(), registry).unwrap().as_deref(), expected, "{registry}");
        }
    }

    #[test]
    fn an_unusable_login_names_the_fix_and_is_not_quoted() {
        for (config, fix) in [
            (json!({ "auths": { "a.test": { "auth": "hunter2!" } } }), "docker login a.test"),
            (json!({ "credsStore": "geass-has-no-such-helper" }), "on the PATH"),
        ] {
            let error = login(config, "a.test").unwrap_err();
            assert_eq!(error.kind, ErrorKind::Credentials);
            assert!(error.message.contains(fix) && !error.message.contains("hunter2"), "{error}");
        }
    }
}
