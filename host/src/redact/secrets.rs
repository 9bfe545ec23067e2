use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use memchr::memmem::Finder;

use super::{mask, spellings};
use crate::locked;
use crate::transport::{REDACTED, Response};

/// A shorter secret turns up in honest replies by chance, so it is hidden only in refusals and
/// messages, and only as a whole word.
const DISTINCTIVE_BYTES: usize = 8;
/// Older tokens have expired or been refused.
const TOKENS_KEPT: usize = 8;
const PRIVATE_HEADERS: [&str; 3] = ["authorization", "proxy-authorization", "set-cookie"];

type Needles = Arc<[Finder<'static>]>;

/// Every secret of one connection.
#[derive(Default)]
pub(crate) struct Secrets(Mutex<Known>);

#[derive(Default, Clone)]
struct Known {
    lasting: Vec<Needles>,
    tokens: VecDeque<Needles>,
    held: Vec<Weak<[Finder<'static>]>>,
}

/// Keeps a token redacted while it is in use, however many newer ones there are.
pub(crate) struct Held {
    _needles: Needles,
}

fn needles(secret: &str) -> Needles {
    // A replayed recording hands out the mark as its token.
    let spellings =
        if secret.is_empty() || secret == REDACTED { Vec::new() } else { spellings(secret) };
    spellings.iter().map(|spelling| Finder::new(spelling).into_owned()).collect()
}

fn is_whole_word(bytes: &[u8], range: &Range<usize>) -> bool {
    let in_word = |at: Option<usize>| {
        at.and_then(|at| bytes.get(at))
            .is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
    };
    !in_word(range.start.checked_sub(1)) && !in_word(Some(range.end))
}

impl Known {
    fn find(&self, bytes: &[u8], short_too: bool) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let mut older = Vec::from_iter(self.held.iter().filter_map(Weak::upgrade));
        older.retain(|held| !self.tokens.iter().any(|token| Arc::ptr_eq(token, held)));
        let all = self.lasting.iter().chain(&self.tokens).chain(&older);
        for finder in all.flat_map(|needles| needles.iter()) {
            let length = finder.needle().len();
            let ranges = finder.find_iter(bytes).map(|start| start..start + length);
            if length >= DISTINCTIVE_BYTES {
                found.extend(ranges);
            } else if short_too {
                found.extend(ranges.filter(|range| is_whole_word(bytes, range)));
            }
        }
        found
    }
}

impl Secrets {
    pub(crate) fn add(&self, secret: &str) {
        locked(&self.0).lasting.push(needles(secret));
    }

    pub(crate) fn add_token(&self, token: &str) -> Held {
        self.hold(needles(token))
    }

    /// Takes as tokens the secrets that a scheme derived from tokens.
    pub(crate) fn add_tokens_of(&self, other: &Self) -> Vec<Held> {
        let derived = locked(&other.0).lasting.clone();
        derived.into_iter().map(|needles| self.hold(needles)).collect()
    }

    fn hold(&self, needles: Needles) -> Held {
        let known = &mut *locked(&self.0);
        known.tokens.push_front(Arc::clone(&needles));
        known.tokens.truncate(TOKENS_KEPT);
        known.held.retain(|held| held.strong_count() > 0);
        known.held.push(Arc::downgrade(&needles));
        Held { _needles: needles }
    }

    pub(crate) fn are_in(&self, text: &str) -> bool {
        !self.find(text.as_bytes(), false).is_empty()
    }

    pub(super) fn find(&self, bytes: &[u8], short_too: bool) -> Vec<Range<usize>> {
        let known = locked(&self.0).clone();
        known.find(bytes, short_too)
    }

    /// Masks every secret in a reply, and what signing the request `derived` from them. It says
    /// whether the body held any.
    pub(crate) fn strip_from(&self, reply: &mut Response, derived: &[String]) -> bool {
        let mut known = locked(&self.0).clone();
        known.lasting.extend(derived.iter().map(|value| needles(value)));
        let find = |bytes: &[u8], short_too| known.find(bytes, short_too);
        reply.headers.retain(|(name, _)| {
            !PRIVATE_HEADERS.contains(&name.as_str()) && find(name.as_bytes(), false).is_empty()
        });
        for (_, value) in &mut reply.headers {
            let found = find(value.as_bytes(), false);
            if !found.is_empty() {
                *value = String::from_utf8_lossy(&mask(value.as_bytes(), found)).into_owned();
            }
        }
        let found = find(&reply.body, reply.status >= 400);
        let echoed = !found.is_empty();
        if echoed {
            reply.body = mask(&reply.body, found);
        }
        echoed
    }
}
