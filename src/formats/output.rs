//! Text that is written under the limits.

use crate::error::{Error, Result};
use crate::limits::Meter;
use crate::memory::Charge;

/// A growing text, which asks for its memory before it takes it.
pub struct MeteredText<'m> {
    bytes: Vec<u8>,
    charge: Charge,
    pub meter: &'m mut Meter,
}

impl<'m> MeteredText<'m> {
    pub fn new(meter: &'m mut Meter) -> Self {
        Self {
            bytes: Vec::new(),
            charge: Charge::new(0),
            meter,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    #[inline]
    pub fn push(&mut self, text: &str) -> Result<()> {
        self.push_bytes(text.as_bytes())
    }

    /// Adds bytes, which must make up UTF-8 together with the rest.
    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > self.bytes.capacity() - self.bytes.len() {
            self.grow(bytes.len())?;
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    pub fn push_all(&mut self, pieces: &[&str]) -> Result<()> {
        pieces.iter().try_for_each(|piece| self.push(piece))
    }

    #[cold]
    fn grow(&mut self, needed: usize) -> Result<()> {
        let more = needed.max(self.bytes.len() / 2).max(128);
        self.meter.reserve(more)?;
        self.bytes.reserve_exact(more);
        self.charge = Charge::new(self.bytes.capacity());
        Ok(())
    }

    pub fn finish(mut self) -> Result<String> {
        self.bytes.shrink_to_fit();
        String::from_utf8(self.bytes).map_err(|error| Error::runtime(error.to_string()))
    }
}
