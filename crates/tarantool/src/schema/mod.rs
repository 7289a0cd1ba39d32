//! What the system spaces say about the others.

mod columns;
mod definitions;
mod shape;

pub(crate) use columns::{WHOLE_TUPLE, columns, indexed_fields};
pub(crate) use definitions::{
    CollationDefinition, IndexDefinition, PartDefinition, SpaceDefinition,
};
pub(crate) use shape::{FieldType, FloatWidth, Shape};

pub(crate) const SCHEMA: u32 = 272;
pub(crate) const COLLATION: u32 = 276;
pub(crate) const SPACE: u32 = 280;
pub(crate) const INDEX: u32 = 288;
pub(crate) const TRUNCATE: u32 = 330;

/// Whether an id is in the range of the system spaces, which a user may also pick from.
#[inline]
pub(crate) fn is_reserved(space: u32) -> bool {
    (256..=511).contains(&space)
}
