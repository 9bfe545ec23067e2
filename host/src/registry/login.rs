//! The logins that `docker login` has stored.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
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
        let config: Value = serde_json::from_str(&text)
            .map_err(|error| unusable(format!("it is not JSON (line {})", error.line())))?;
        let key = if registry == "docker.io" { DOCKER_HUB_KEY } else { registry };
        let helper = entry(&config["credHelpers"], key).unwrap_or(&config["credsStore"]);
        if let Some(helper) = helper.as_str().filter(|helper| !helper.is_empty())
            && let Some(login) = Self::from_helper(helper, key).map_err(unusable)?
        {
            return Ok(Some(login));
        }
        let Some(stored) = entry(&config["auths"], key) else { return Ok(None) };
        let field = |name: &str| stored.get(name)?.as_str().filter(|value| !value.is_empty());
        let pair =
            field("auth").and_then(|auth| String::from_utf8(STANDARD.decode(auth).ok()?).ok());
        let pair = field("identitytoken")
            .map(|token| (TOKEN_USER, token))
            .or_else(|| pair.as_ref()?.split_once(':'));
        Ok(pair
            .or_else(|| field("username").zip(field("password")))
            .map(|(user, secret)| Self::new(user, secret)))
    }

    fn from_helper(helper: &str, key: &str) -> Result<Option<Self>, String> {
        let program = format!("docker-credential-{helper}");
        let ask = || {
            let mut child = Command::new(&program)
                .arg("get")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()?;
            // A helper may answer without reading.
            let _ = child.stdin.take().map(|mut input| input.write_all(key.as_bytes()));
            child.wait_with_output()
        };
        let output =
            ask().map_err(|error| format!("its helper {program} does not run ({error})"))?;
        // It fails when it has no such login.
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        Ok(answer["Username"]
            .as_str()
            .zip(answer["Secret"].as_str())
            .map(|(user, secret)| Self::new(user, secret)))
    }
}

/// Keys are written with or without a scheme and a path.
fn entry<'a>(table: &'a Value, key: &str) -> Option<&'a Value> {
    let host = |text: &str| {
        text.rsplit("://")
            .next()
            .and_then(|rest| rest.split('/').next())
            .map(str::to_ascii_lowercase)
    };
    table.as_object()?.iter().find(|(name, _)| host(name) == host(key)).map(|(_, value)| value)
}
