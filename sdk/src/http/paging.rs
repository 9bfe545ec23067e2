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

/// What a page says of the pages after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum More {
    /// There is another page. If this one is empty, that is an error.
    Yes,
    /// This is the last page.
    No,
    /// The listing has this many items in all. It ends there, or at an empty page.
    Total(usize),
    /// The cloud does not say, so only an empty page ends the listing. A short page does not, since
    /// a cloud may give fewer items than it was asked for.
    Unknown,
}

impl From<bool> for More {
    fn from(more: bool) -> Self {
        if more { Self::Yes } else { Self::No }
    }
}

/// Reads from the page at `first` on. `advance` gives the position that follows a page's items.
fn pages_from<Item, Position: Ord + Clone>(
    first: Position,
    advance: impl Fn(Position, &[Item]) -> Position,
    mut fetch: impl FnMut(&Position) -> Result<(Vec<Item>, More)>,
) -> Result<Vec<Item>> {
    let mut read = 0;
    all_pages(|position: Option<Position>| {
        let position = position.unwrap_or_else(|| first.clone());
        let (items, more) = fetch(&position)?;
        read += items.len();
        let goes_on = match more {
            More::Yes if items.is_empty() => {
                return Err(Error::unavailable(
                    "a page of the listing is empty, and is not its last",
                ));
            }
            More::No => false,
            More::Total(total) if read >= total => false,
            _ => !items.is_empty(),
        };
        let next = goes_on.then(|| advance(position, &items));
        Ok((items, next))
    })
}

/// Like [`all_pages`], where pages have numbers. `fetch` gets each number, from `first` on.
///
/// ```
/// use geass_sdk::http::{More, numbered_pages};
///
/// assert_eq!(numbered_pages(1, |page| Ok((vec![page], More::Total(3)))), Ok(vec![1, 2, 3]));
/// ```
pub fn numbered_pages<Item>(
    first: u32,
    mut fetch: impl FnMut(u32) -> Result<(Vec<Item>, More)>,
) -> Result<Vec<Item>> {
    pages_from(first, |page, _| page.saturating_add(1), |page| fetch(*page))
}

/// Like [`all_pages`], where a page starts at an offset. `fetch` gets the number of items read so far.
pub fn offset_pages<Item>(
    mut fetch: impl FnMut(usize) -> Result<(Vec<Item>, More)>,
) -> Result<Vec<Item>> {
    pages_from(0, |offset, items| offset + items.len(), |offset| fetch(*offset))
}

/// Like [`all_pages`], where a page starts after a marker, such as the id of the last item read.
/// `fetch` gets that item's `marker`, or `None` for the first page. It must give the page whole:
/// filter the items afterwards.
pub fn marker_pages<Item>(
    marker: impl Fn(&Item) -> String,
    mut fetch: impl FnMut(Option<&str>) -> Result<(Vec<Item>, More)>,
) -> Result<Vec<Item>> {
    pages_from(None, |_, items| items.last().map(&marker), |after| fetch(after.as_deref()))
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

    const ITEMS: [u32; 5] = [10, 20, 30, 40, 50];

    fn page_at(start: usize) -> Vec<u32> {
        ITEMS.into_iter().skip(start).take(2).collect()
    }

    #[test]
    fn numbered_pages_end_where_the_cloud_says_or_else_at_an_empty_one() {
        let asked_for = |more: fn(u32) -> More| {
            let mut asked = Vec::new();
            let items = numbered_pages(0, |page| {
                asked.push(page);
                Ok((page_at(2 * page as usize), more(page)))
            });
            items.map(|items| (items.len(), asked))
        };
        assert_eq!(asked_for(|page| (page < 2).into()), Ok((5, vec![0, 1, 2])));
        assert_eq!(asked_for(|_| More::Total(5)), Ok((5, vec![0, 1, 2])));
        assert_eq!(asked_for(|_| More::Total(6)), Ok((5, vec![0, 1, 2, 3])));
        assert_eq!(asked_for(|_| More::Unknown), Ok((5, vec![0, 1, 2, 3])));
        assert!(asked_for(|_| More::Yes).is_err());
    }

    #[test]
    fn offsets_and_markers_follow_the_last_item_read() {
        assert_eq!(offset_pages(|offset| Ok((page_at(offset), More::Unknown))), Ok(ITEMS.into()));
        let after = |marker: Option<&str>| {
            let last = ITEMS.iter().position(|item| Some(&*item.to_string()) == marker);
            Ok((page_at(last.map_or(0, |at| at + 1)), More::Unknown))
        };
        assert_eq!(marker_pages(u32::to_string, after), Ok(ITEMS.into()));
        let ignoring_the_marker = marker_pages(u32::to_string, |_| after(None));
        assert!(ignoring_the_marker.is_err());
    }

    #[test]
    fn a_marker_that_was_deleted_meanwhile_does_not_make_the_listing_absent() {
        let listed = marker_pages(u32::to_string, |marker| match marker {
            None => Ok((page_at(0), More::Yes)),
            Some(_) => Err(Error::invalid("no such marker").with_not_found(true)),
        });
        assert!(!listed.unwrap_err().not_found);
    }

    #[test]
    fn a_listing_that_loops_is_an_error() {
        assert!(all_pages(|_| Ok((vec![0], Some(2)))).is_err());
    }
}
