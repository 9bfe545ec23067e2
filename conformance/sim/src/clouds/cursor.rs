//! Paging by an opaque token, which keeps its place while things come and go.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

/// Makes every token start with `+/`, which only survive a query if they are encoded.
const MARK: &[u8] = b"\xfb\xff";

pub struct Slice<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

/// The page that follows `token`, or nothing if that is not a token. Items come with rising
/// positions. A full page always has a next one, so the last page can be empty.
pub fn page<T>(
    all: impl IntoIterator<Item = (u64, T)>,
    token: Option<&str>,
    size: usize,
) -> Option<Slice<T>> {
    let after = match token {
        None => None,
        Some(token) => {
            let bytes = STANDARD.decode(token).ok()?;
            Some(u64::from_be_bytes(bytes.strip_prefix(MARK)?.try_into().ok()?))
        }
    };
    let rest = all.into_iter().filter(|(position, _)| Some(*position) > after);
    let (positions, items): (Vec<u64>, Vec<T>) = rest.take(size).unzip();
    let last = positions.last().filter(|_| items.len() == size);
    let next = last.map(|last| STANDARD.encode([MARK, &last.to_be_bytes()].concat()));
    Some(Slice { items, next })
}

/// Gives positions to the items of a list that never changes.
pub fn numbered<T>(all: impl IntoIterator<Item = T>) -> impl Iterator<Item = (u64, T)> {
    (0..).zip(all)
}
