//! The systems that a host's worlds can have.

use std::sync::Arc;

use super::{Driver, systems};
use crate::error::{Code, Error, Result, did_you_mean};
use crate::value::Text;

/// The systems of a host, the built-in ones first.
pub struct Catalog(Vec<CatalogEntry>);

struct CatalogEntry {
    name: Text,
    driver: Arc<dyn Driver>,
    /// The driver's answer, which is asked for at each fork.
    is_shared: bool,
}

impl Catalog {
    pub fn new(others: Vec<(Text, Arc<dyn Driver>)>) -> Self {
        let all = systems::all().into_iter().chain(others);
        Self(
            all.map(|(name, driver)| CatalogEntry {
                name,
                is_shared: driver.is_shared(),
                driver,
            })
            .collect(),
        )
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn name(&self, system: usize) -> &Text {
        &self.0[system].name
    }

    pub fn driver(&self, system: usize) -> &dyn Driver {
        &*self.0[system].driver
    }

    pub fn is_shared(&self, system: usize) -> bool {
        self.0[system].is_shared
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|known| known.name.as_str() == name)
    }

    pub fn require(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| {
            Error::new(Code::NoSystem, format!("there is no system {name:?}"))
                .with_hint(self.suggest(name))
        })
    }

    pub fn suggest(&self, name: &str) -> String {
        let names = || self.0.iter().map(|known| known.name.as_str());
        did_you_mean(name, names())
            .unwrap_or_else(|| format!("the systems are {:?}", Vec::from_iter(names())))
    }
}
