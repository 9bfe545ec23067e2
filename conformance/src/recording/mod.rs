//! Recordings: HAR files without secrets or user data, and their replay.

mod har;
mod player;

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use geass_host::transport::{Exchange, Response};
use geass_model::{Timestamp, decode_text};
use serde::{Deserialize, Serialize};

use self::har::{Creator, Entry, Har, Log, Outline};
pub(crate) use self::player::Player;
use crate::info::Info;
use crate::message::Message;

pub(crate) const FORMAT: u32 = 1;
const MAX_BYTES: u64 = 64 * 1024 * 1024;

/// What a replay needs to ask the same questions again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Context {
    pub format: u32,
    pub driver: String,
    pub scenario: String,
    /// As text: JSON tools round a large number.
    pub seed: String,
    pub started: Timestamp,
    /// What the driver could read of the credentials.
    pub fields: BTreeMap<String, String>,
    pub info: Info,
}

pub(crate) struct Recording {
    pub context: Context,
    pub seed: u64,
    entries: Vec<Entry>,
}

/// A driver's recordings in `directory`: those in the folder with its id, or else the loose ones.
pub(crate) fn files_of(directory: &Path, driver: &str) -> Vec<PathBuf> {
    let own = directory.join(driver);
    let entries =
        fs::read_dir(if own.is_dir() { &own } else { directory }).into_iter().flatten().flatten();
    let is_har = |path: &PathBuf| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("har"))
    };
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(is_har).collect();
    files.sort();
    files
}

impl Recording {
    pub(crate) fn read(path: &Path) -> Result<Self, String> {
        let mut bytes = Vec::new();
        fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(format!("it is over the limit of {MAX_BYTES} bytes"));
        }
        let text = decode_text(&bytes).map_err(|error| error.message)?;
        let context = match serde_json::from_str::<Outline>(&text) {
            Ok(outline) => outline.log.context,
            Err(error) if error.is_data() => None,
            Err(error) => return Err(format!("it is not JSON: {error}")),
        };
        match context.map(|context| context.format) {
            Some(format) if format == u64::from(FORMAT) => {}
            Some(other) => {
                return Err(format!(
                    "it has format {other}, and this Geass reads format {FORMAT}; upgrade Geass"
                ));
            }
            None => return Err("it was not made by `geass conformance --record`".into()),
        }
        let Har { log } = serde_json::from_str(&text)
            .map_err(|error| format!("it is damaged ({error}); record it again"))?;
        let seed =
            log.context.seed.parse().map_err(|_| "its seed is not a number; record it again")?;
        Ok(Self { context: log.context, seed, entries: log.entries })
    }

    pub(crate) fn messages(&self) -> impl Iterator<Item = Message> {
        self.entries.iter().map(Entry::message)
    }

    /// Token exchanges are left out: a replay has no credentials to trade. So a run in which a
    /// token was refused cannot be replayed, and is not written.
    pub(crate) fn write(
        context: Context,
        exchanges: &[Exchange],
        directory: &Path,
    ) -> std::io::Result<()> {
        let directory = directory.join(&context.driver);
        let path = directory.join(format!("{}.har", context.scenario));
        let refused = |reply: &Response| reply.status >= 300;
        if exchanges.iter().any(|it| it.for_token && it.outcome.as_ref().is_ok_and(refused)) {
            return Ok(());
        }
        let mut entries: Vec<Entry> = Vec::new();
        let mut exchanges = exchanges.iter().peekable();
        while let Some(exchange) = exchanges.next() {
            // The host answers a refused token by itself, and a replay would show it to the driver.
            let renewed = exchange.outcome.as_ref().is_ok_and(|reply| reply.status == 401)
                && exchanges.peek().is_some_and(|next| {
                    next.for_token && next.outcome.as_ref().is_ok_and(|reply| reply.status < 300)
                });
            if !exchange.for_token && !renewed {
                entries.push(Entry::new(exchange));
            }
        }
        let creator = Creator { name: "geass".into(), version: FORMAT.to_string() };
        let har = Har { log: Log { version: "1.2".into(), creator, context, entries } };
        fs::create_dir_all(&directory)?;
        let partial = path.with_extension("partial");
        fs::write(&partial, one_message_a_line(&har)?)?;
        fs::rename(partial, path)
    }
}

/// Indented down to each request and response, which are one line each: small, and a review shows
/// which of them changed.
fn one_message_a_line(har: &Har) -> serde_json::Result<String> {
    let Log { version, creator, context, entries } = &har.log;
    let entries = entries.iter().map(|entry| {
        let line = serde_json::to_string(entry)?;
        Ok(line.replacen(r#","request":{"#, ",\n \"request\":{", 1).replacen(
            r#","response":{"#,
            ",\n \"response\":{",
            1,
        ))
    });
    Ok(format!(
        "{{\"log\":{{\"version\":{version:?},\"creator\":{},\n\"_geass\":{},\n\"entries\":[\n{}\n]}}}}\n",
        serde_json::to_string(creator)?,
        serde_json::to_string(context)?,
        entries.collect::<serde_json::Result<Vec<_>>>()?.join(",\n")
    ))
}
