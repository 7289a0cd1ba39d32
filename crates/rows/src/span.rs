/// The keys that start with `prefix` and whose next value lies in `from..=to`.
///
/// All values are in their canonical encoding.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeySpan {
    /// The values of the first key columns.
    pub prefix: Vec<u8>,
    /// The least value of the next column, if there is a bound.
    pub from: Option<Vec<u8>>,
    /// The greatest value of the next column, if there is a bound.
    pub to: Option<Vec<u8>>,
}
