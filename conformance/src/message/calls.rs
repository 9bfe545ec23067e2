//! Which of the manifest's calls a request is.

use geass_model::Manifest;
use geass_model::manifest::Call;

use super::Message;

/// The name of any request that the host sends for a token.
pub(crate) const TOKEN: &str = "token";

struct Declared {
    /// As the manifest spells it.
    name: String,
    /// With the host's base path before it.
    whole: Call,
    ignore_case: bool,
    /// The connection chooses the origin, which may have a path of its own.
    any_prefix: bool,
}

pub(crate) struct Calls(Vec<Declared>);

impl Calls {
    pub(crate) fn of(manifest: &Manifest) -> Self {
        let declared = manifest.hosts.iter().flat_map(|host| {
            let address = host.url.as_str().trim_start_matches("https://").trim_end_matches('/');
            let base = address.find('/').map_or("", |start| address.split_at(start).1);
            host.calls().filter_map(move |(_, call)| {
                let name = call.to_string();
                Some(Declared {
                    whole: name.replacen(" /", &format!(" {base}/"), 1).try_into().ok()?,
                    ignore_case: host.ignore_case,
                    any_prefix: host.origin_field().is_some(),
                    name,
                })
            })
        });
        Self(declared.collect())
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|declared| declared.name.as_str())
    }

    /// The host lets nothing else out, so a request that is no declared call asks for a token.
    pub(crate) fn sent(&self, message: &Message) -> &str {
        self.find(message).unwrap_or(TOKEN)
    }

    pub(crate) fn recorded(&self, message: &Message) -> Option<&str> {
        self.find(message).or_else(|| self.find(&message.in_plain_form()))
    }

    fn find(&self, message: &Message) -> Option<&str> {
        let path = message.path();
        let fitting =
            self.0.iter().filter(|Declared { whole, ignore_case, any_prefix, .. }| {
                let starts = if *any_prefix { path.len() } else { 1 };
                let mut tails = (0..starts).filter_map(|start| path.get(start..));
                whole.method() == message.method
                    && tails.any(|tail| whole.matches_path(tail, *ignore_case, |_| None))
                    && whole.parameters().iter().all(|pair| message.form().contains(pair))
                    && whole.headers().iter().all(|header| message.headers.contains(header))
            });
        fitting.max_by_key(|it| it.whole.specificity()).map(|declared| declared.name.as_str())
    }
}
