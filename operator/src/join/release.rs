//! Versions of Kubernetes, as kubelets report them.

use geass_resources::Distribution;

/// Such as `v1.34.3`, `v1.34.3+k3s1` or `v1.35.0-rc2+rke2r1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Release {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
    pub build: u32,
    /// The one that its suffix names.
    pub distribution: Option<Distribution>,
}

impl Release {
    pub fn parse(version: &str) -> Option<Self> {
        let version = version.strip_prefix('v')?;
        let suffixes = [("+k3s", Distribution::K3s), ("+rke2r", Distribution::Rke2)];
        let built = suffixes
            .into_iter()
            .find_map(|(suffix, it)| Some((version.split_once(suffix)?, Some(it))));
        let ((numbers, build), distribution) = built.unwrap_or(((version, "0"), None));
        let (numbers, candidate) = numbers.split_once("-rc").unwrap_or((numbers, "0"));
        let parts = numbers.split('.').chain([build, candidate]).map(|part| part.parse().ok());
        let [major, minor, patch, build, _] =
            parts.collect::<Option<Vec<u32>>>()?.try_into().ok()?;
        Some(Self { major, minor, patch, build, distribution })
    }
}
