//! What is refused for its size.

/// The bytes in the name of a tenant, or in the id of an archive.
pub const ID_BYTES_MAX: usize = 56;

/// The bytes in a column's stored name, with any suffix that a rollup or a formula's version adds.
pub const COLUMN_NAME_BYTES_MAX: usize = 63;

/// The stored columns of an archive.
pub const COLUMNS_MAX: usize = 500;

/// The bytes in the id of an entity.
pub const ENTITY_BYTES_MAX: usize = 1024;

/// The bytes in one text.
pub const TEXT_BYTES_MAX: usize = 16 << 20;

/// The bytes of text in one call with points.
pub const POINTS_TEXT_BYTES_MAX: usize = 1 << 30;

/// The rows that one query returns or skips, and the bins of a downsampling query.
pub const RESULT_ROWS_MAX: usize = 5_000_000;

/// The bytes in one line of an import.
pub const LINE_BYTES_MAX: usize = 128 << 20;
