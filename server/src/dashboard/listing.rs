//! One page of a long table, with a filter by name.

use askama::Template;

use super::visit::Visit;

const ROWS: usize = 50;

#[derive(Template)]
#[template(path = "pager.html")]
pub struct Pager {
    first: usize,
    last: usize,
    pub total: usize,
    previous: Option<String>,
    next: Option<String>,
}

/// The rows whose `text` holds the parameter `q`, on the page that `page` names.
pub fn paged<T>(visit: &Visit, mut all: Vec<T>, text: impl Fn(&T) -> String) -> (Vec<T>, Pager) {
    let wanted = visit.get("q").to_lowercase();
    all.retain(|it| wanted.is_empty() || text(it).to_lowercase().contains(&wanted));
    let (total, pages) = (all.len(), all.len().div_ceil(ROWS).max(1));
    let page = visit.get("page").parse().unwrap_or(1).clamp(1, pages);
    let (start, link) = ((page - 1) * ROWS, |page: usize| visit.with("page", &page.to_string()));
    let rows = Vec::from_iter(all.into_iter().skip(start).take(ROWS));
    let (previous, next) =
        ((page > 1).then(|| link(page - 1)), (page < pages).then(|| link(page + 1)));
    let pager = Pager { first: start + 1, last: start + rows.len(), total, previous, next };
    (rows, pager)
}
