use std::collections::BTreeSet;

use super::{Request, Response};
use crate::{Error, Result};

/// Every item of a paged listing, or an error; never a part of it.
///
/// `fetch` gets the cursor of the page to read (`None` for the first), and gives that page's items
/// and the next cursor (`None` after the last).
///
/// ```
/// let items = geass_sdk::http::all_pages(|page: Option<u32>| {
///     let page = page.unwrap_or(1);
///     Ok((vec![page], (page < 3).then_some(page + 1)))
/// });
/// assert_eq!(items, Ok(vec![1, 2, 3]));
/// ```
pub fn all_pages<Item, Cursor: Ord + Clone>(
    mut fetch: impl FnMut(Option<Cursor>) -> Result<(Vec<Item>, Option<Cursor>)>,
) -> Result<Vec<Item>> {
    let (mut items, mut next) = fetch(None)?;
    let mut seen = BTreeSet::new();
    while let Some(cursor) = next {
        if !seen.insert(cursor.clone()) {
            return Err(Error::unavailable(
                "the cloud's listing leads back to a page already read",
            ));
        }
        // "Not found" for a later page says nothing of whether the collection exists.
        let (page, after) = fetch(Some(cursor)).map_err(|error| error.with_not_found(false))?;
        items.extend(page);
        next = after;
    }
    Ok(items)
}

impl Request {
    /// The whole URL that the reply's `Link` headers give as `rel="next"`, to pass to [`Api::get`](super::Api::get).
    pub fn next_link(&self, reply: &Response) -> Option<String> {
        let headers = reply.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case("link"));
        let mut links =
            headers.flat_map(|(_, value)| value.split('<').filter_map(|link| link.split_once('>')));
        let (link, _) = links.find(|(_, parameters)| {
            let mut pairs =
                parameters.split([';', ',']).filter_map(|parameter| parameter.split_once('='));
            let is_next =
                |value: &str| value.split([' ', '"']).any(|word| word.eq_ignore_ascii_case("next"));
            pairs.any(|(name, value)| name.trim().eq_ignore_ascii_case("rel") && is_next(value))
        })?;
        let page = self.url.split('?').next().unwrap_or_default();
        Some(match link.chars().next() {
            _ if link.starts_with("https://") || link.starts_with("http://") => link.to_owned(),
            Some('/') => {
                format!("{}{link}", page.splitn(4, '/').take(3).collect::<Vec<_>>().join("/"))
            }
            Some('?') => format!("{page}{link}"),
            _ => format!("{}/{link}", page.rsplit_once('/').map_or(page, |(folder, _)| folder)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_next_link_is_found_however_it_is_written() {
        let request = crate::http::Api::new("https://api.test/v1", |_| None).get("/plans?page=1");
        let next = |header: &str| {
            let mut reply = Response::new(200, "");
            reply.headers = [r#"<?page=0>; rel="prev""#, header]
                .map(|value| ("link".into(), value.into()))
                .into();
            request.next_link(&reply)
        };
        for header in [
            r#"<?page=9>; rel="last", <https://api.test/v1/plans?page=2>; rel="next""#,
            "</v1/plans?page=2>; rel=next",
            r#"<?page=2>; title="x"; REL="next last""#,
            "<plans?page=2>;rel=next",
        ] {
            assert_eq!(
                next(header).as_deref(),
                Some("https://api.test/v1/plans?page=2"),
                "{header}"
            );
        }
        assert_eq!(next(r#"<?page=next>; rel="last""#), None);
    }

    #[test]
    fn a_listing_that_loops_is_an_error() {
        assert!(all_pages(|_| Ok((vec![0], Some(2)))).is_err());
    }
}
