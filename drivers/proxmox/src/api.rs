//! Proxmox's errors. Most are a 500 with no code, so only their words tell them apart.

use std::collections::BTreeMap;

use geass_sdk::prelude::*;

const KINDS: &[(&str, ErrorKind)] = &[
    ("cannot allocate memory", ErrorKind::Capacity),
    ("no space left", ErrorKind::Capacity),
    ("out of space", ErrorKind::Capacity),
    ("insufficient free space", ErrorKind::Capacity),
    ("vcpus allowed", ErrorKind::Invalid),
];

/// Another write holds the VM or its storage, or got there first.
const CONTENTION: &[&str] = &[
    "can't lock file",
    "cfs-lock",
    "is locked",
    "checksum mismatch",
    "modified configuration",
    "already running",
    "is running - destroy failed",
];

pub fn explain(reply: &Response) -> Option<Error> {
    if reply.status == 401 {
        return Some(reply.refusal("", "Proxmox does not accept the API token"));
    }
    reply.member::<()>("data").ok()?;
    let message = reply.member::<String>("message").ok();
    let fields: BTreeMap<String, String> = reply.member("errors").unwrap_or_default();
    let fields = fields.iter().map(|(field, problem)| format!("{field}: {}", problem.trim()));
    let words = Vec::from_iter(message.map(|it| it.trim().to_owned()).into_iter().chain(fields));
    // Proxmox never answers 404, and whatever does speaks of no VM.
    (reply.status != 404).then(|| classified(reply.refusal("", &words.join(" "))))
}

pub fn classified(error: Error) -> Error {
    error.with_kind_by_words(KINDS)
}

/// For an error that follows a write which Proxmox accepted. A lasting cause that a person can cure
/// keeps its kind, and so does a wait.
pub fn after_write(error: Error) -> Error {
    match error.kind {
        ErrorKind::Credentials | ErrorKind::Permission | ErrorKind::Throttled => error,
        _ => error.after_write(),
    }
}

/// Whether the same step will work once the VM has been read again.
pub fn is_contention(error: &Error) -> bool {
    CONTENTION.iter().any(|words| error.mentions(words))
}

/// One value of a string such as `local:vm-1-disk-0,size=4G`.
pub fn property<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.split(',').find_map(|part| part.strip_prefix(key)?.strip_prefix('='))
}
