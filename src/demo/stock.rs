//! The sample shop's products.

pub(super) const STOCK: &str = include_str!("shop/stock.txt");

/// Each product's file, name and price.
pub(super) fn products() -> impl Iterator<Item = (String, &'static str, &'static str)> {
    STOCK
        .lines()
        .filter_map(|line| line.split_once(' '))
        .map(|(name, cents)| (format!("products/{name}.json"), name, cents))
}
