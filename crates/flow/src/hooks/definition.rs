//! The events that happen to a definition.

use super::Object;

/// An object was created.
#[derive(Debug)]
#[non_exhaustive]
pub struct PostCreate {
    object: Object,
}

impl PostCreate {
    /// The event, ready to be fired.
    pub fn new(object: Object) -> Self {
        Self { object }
    }

    /// Its definition.
    pub fn object(&self) -> &Object {
        &self.object
    }
}

/// An object's definition is about to change.
#[derive(Debug)]
#[non_exhaustive]
pub struct PreAlter {
    object: Object,
}

impl PreAlter {
    /// The event, ready to be fired.
    pub fn new(object: Object) -> Self {
        Self { object }
    }

    /// The definition before the change.
    pub fn object(&self) -> &Object {
        &self.object
    }
}

/// An object's definition changed. After a rename, a filter may pass either name.
#[derive(Debug)]
#[non_exhaustive]
pub struct PostAlter {
    old: Object,
    object: Object,
}

impl PostAlter {
    /// The event, ready to be fired.
    pub fn new(old: Object, object: Object) -> Self {
        Self { old, object }
    }

    /// The definition as it was.
    pub fn old(&self) -> &Object {
        &self.old
    }

    /// The definition as it is now.
    pub fn object(&self) -> &Object {
        &self.object
    }
}

/// An object is about to be dropped.
#[derive(Debug)]
#[non_exhaustive]
pub struct PreDrop {
    object: Object,
}

impl PreDrop {
    /// The event, ready to be fired.
    pub fn new(object: Object) -> Self {
        Self { object }
    }

    /// Its definition.
    pub fn object(&self) -> &Object {
        &self.object
    }
}
