use std::fmt;
use std::str::FromStr;

use geass_model::Error;

const DOCKER_HUB: &str = "docker.io";

/// Where a driver is published: `registry/repository`, then `:tag`, `@sha256:digest` or both.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub(super) registry: String,
    pub(super) repository: String,
    pub(super) tag: Option<String>,
    pub(super) digest: Option<String>,
}

pub(super) fn is_digest(text: &str) -> bool {
    let is_hex = |byte: u8| byte.is_ascii_digit() || (b'a'..=b'f').contains(&byte);
    text.strip_prefix("sha256:").is_some_and(|hash| hash.len() == 64 && hash.bytes().all(is_hex))
}

impl Reference {
    /// The registry's host, with its port if it has one.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub(super) fn api_host(&self) -> &str {
        if self.registry == DOCKER_HUB { "registry-1.docker.io" } else { &self.registry }
    }

    /// A digest wins, since a tag can be moved.
    pub(super) fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, digest) =
            text.split_once('@').map_or((text, None), |(name, digest)| (name, Some(digest)));
        let (registry, path) = name.split_once('/').unwrap_or_default();
        let (repository, tag) =
            path.split_once(':').map_or((path, None), |(path, tag)| (path, Some(tag)));
        let word = |word: &str, more: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '[')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        // No default registry: a mistyped file name must not be looked for on the internet.
        let sound = text.len() <= 512
            && word(registry, ".-:[]")
            && (registry.contains(['.', ':']) || registry == "localhost")
            && repository
                .split('/')
                .all(|part| word(part, "._-") && !part.contains(char::is_uppercase))
            && tag.is_none_or(|tag| word(tag, "._-"))
            && digest.is_none_or(is_digest);
        if !sound {
            return Err(Error::invalid(
                "an OCI reference is REGISTRY/REPOSITORY in lower case, then :TAG or @sha256:DIGEST",
            ));
        }
        Ok(Self {
            registry: registry.to_ascii_lowercase(),
            repository: repository.into(),
            tag: tag.map(Into::into),
            digest: digest.map(Into::into),
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_reference_is_one() {
        let pinned = format!("localhost:5000/a/b:1.0@sha256:{}", "0".repeat(64));
        for good in ["registry.test/a", "127.0.0.1:5000/a/b-c:v1.2_3", &pinned] {
            assert_eq!(good.parse::<Reference>().unwrap().to_string(), good);
        }
        for bad in [
            "acme",
            "acme.wasm",
            "out/acme.wasm",
            "./a/b",
            "r.test/A",
            "r.test/a/../b",
            "r.test/a?b",
            "r.test/a@sha256:0",
            "r.test/a:",
        ] {
            assert!(bad.parse::<Reference>().is_err(), "{bad}");
        }
    }
}
