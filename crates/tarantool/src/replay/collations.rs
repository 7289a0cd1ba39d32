//! The collations of a cluster, each built when an index first needs it.

use std::sync::Arc;

use hashbrown::HashMap;

use crate::key::{Collation, Keys, Part};
use crate::schema::{CollationDefinition, IndexDefinition};

#[derive(Default)]
pub(super) struct Collations {
    tuples: HashMap<u32, Vec<u8>>,
    built: HashMap<u32, Option<Arc<Collation>>>,
}

impl Collations {
    pub(super) fn set(&mut self, id: u32, tuple: Option<&[u8]>) {
        self.built.remove(&id);
        match tuple {
            Some(tuple) => self.tuples.insert(id, tuple.to_vec()),
            None => self.tuples.remove(&id),
        };
    }

    pub(super) fn keys(&mut self, index: &IndexDefinition) -> Result<Keys, String> {
        let parts = index.parts.iter().map(|part| {
            let collation = part.collation.map(|id| self.get(id)).transpose()?;
            Ok(Part::new(part, collation.flatten(), index.is_hashed()))
        });
        parts.collect::<Result<_, String>>().map(Keys::new)
    }

    fn get(&mut self, id: u32) -> Result<Option<Arc<Collation>>, String> {
        if let Some(collation) = self.built.get(&id) {
            return Ok(collation.clone());
        }
        let tuple = (self.tuples.get(&id)).ok_or_else(|| format!("there is no collation {id}"))?;
        let collation = Collation::new(&CollationDefinition::parse(tuple)?)?.map(Arc::new);
        self.built.insert(id, collation.clone());
        Ok(collation)
    }
}
