use std::collections::BTreeSet;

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_that_loops_is_an_error() {
        assert!(all_pages(|_| Ok((vec![0], Some(2)))).is_err());
    }
}
