use std::collections::BTreeMap;
use std::sync::Arc;

use crate::RowShape;
use crate::hooks::{Kind, Object};

/// The objects and row shapes that a flow can look up. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct Catalog(Arc<Contents>);

#[derive(Clone, Debug, Default)]
struct Contents {
    objects: BTreeMap<u32, Object>,
    shapes: BTreeMap<u64, RowShape>,
}

impl Catalog {
    /// An empty catalog.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an object and the shape of its rows, in place of any object with the same id.
    #[must_use]
    pub fn with_object(self, object: Object) -> Self {
        let mut catalog = self.with_shape(object.shape().clone());
        let objects = &mut Arc::make_mut(&mut catalog.0).objects;
        objects.insert(object.id(), object);
        catalog
    }

    /// Adds a shape, such as one from [`crate::FlowTransaction::take_pending_shapes`].
    #[must_use]
    pub fn with_shape(mut self, shape: RowShape) -> Self {
        let shapes = &mut Arc::make_mut(&mut self.0).shapes;
        shapes.insert(shape.fingerprint(), shape);
        self
    }

    /// All objects, by ascending id.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.0.objects.values()
    }

    /// The object with the given id.
    pub fn object(&self, id: u32) -> Option<&Object> {
        self.0.objects.get(&id)
    }

    /// The object of the given kind and name.
    pub fn find(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Object> {
        self.objects().find(|object| {
            (object.kind(), object.namespace(), object.name()) == (kind, namespace, name)
        })
    }

    /// The shape with the given [fingerprint](RowShape::fingerprint).
    pub fn shape(&self, fingerprint: u64) -> Option<&RowShape> {
        self.0.shapes.get(&fingerprint)
    }
}
