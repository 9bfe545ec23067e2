/// One page of a list.
pub struct Page<T> {
    pub items: Vec<T>,
    pub offset: usize,
    pub size: usize,
    /// The length of the whole list.
    pub total: usize,
}

impl<T> Page<T> {
    pub fn at(all: impl IntoIterator<Item = T>, offset: usize, size: usize) -> Page<T> {
        let mut page = Page { items: Vec::new(), offset, size: size.max(1), total: 0 };
        for item in all {
            if page.total >= offset && page.items.len() < page.size {
                page.items.push(item);
            }
            page.total += 1;
        }
        page
    }

    /// The page with this number, counted from 1.
    pub fn numbered(all: impl IntoIterator<Item = T>, number: usize, size: usize) -> Page<T> {
        Page::at(all, number.saturating_sub(1).saturating_mul(size.max(1)), size)
    }

    pub fn number(&self) -> usize {
        (self.offset / self.size).saturating_add(1)
    }

    pub fn last_number(&self) -> usize {
        self.total.div_ceil(self.size).max(1)
    }

    pub fn next_number(&self) -> Option<usize> {
        self.next_offset().map(|_| self.number() + 1)
    }

    pub fn next_offset(&self) -> Option<usize> {
        Some(self.offset.saturating_add(self.size)).filter(|next| *next < self.total)
    }

    pub fn map<U>(self, show: impl FnMut(T) -> U) -> Page<U> {
        let items = self.items.into_iter().map(show).collect();
        Page { items, offset: self.offset, size: self.size, total: self.total }
    }
}
