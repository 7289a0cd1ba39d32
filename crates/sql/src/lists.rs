//! Lists in which each item stands once.

/// Where `item` is in `items`, which gain it if they lack it.
pub(crate) fn position_in<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items
        .iter()
        .position(|known| *known == item)
        .unwrap_or_else(|| {
            items.push(item);
            items.len() - 1
        })
}
