//! The behaviour that depends on which Tarantool wrote a row.

/// A Tarantool release.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rules([u32; 3]);

impl Rules {
    /// Reads the `Version` of a file's header. Only the oldest files have none.
    pub(crate) fn of(version: Option<&str>) -> Self {
        let mut numbers = (version.unwrap_or_default())
            .split(|symbol: char| !symbol.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok());
        Self(std::array::from_fn(|_| numbers.next().unwrap_or(0)))
    }

    /// Whether vinyl ignores an UPSERT whose result breaks the format.
    pub(crate) fn vinyl_checks_upserts(self) -> bool {
        self.0 >= [2, 6, 1]
    }

    /// Whether a synchronous transaction says so in its last row.
    pub(crate) fn flags_synchronous(self) -> bool {
        self.0 >= [2, 8, 1]
    }

    /// Whether setting a field beyond the end of a tuple fills the gap with nil.
    pub(crate) fn pads_with_nil(self) -> bool {
        self.0 >= [2, 8, 1]
    }

    /// Whether one request may work on a value that it has already changed.
    pub(crate) fn changes_twice(self) -> bool {
        self.0 >= [3, 0, 0]
    }

    pub(crate) fn splices_binary(self) -> bool {
        self.0 >= [3, 2, 0]
    }

    /// Whether decimals have 76 digits and a free exponent, instead of 38 digits near the point.
    pub(crate) fn has_wide_decimals(self) -> bool {
        self.0 >= [3, 5, 0]
    }
}
