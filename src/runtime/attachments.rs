//! Which rooms may read which, and the way to them.

use std::collections::BTreeMap;

use crate::error::{Code, Error, Result};
use crate::value::{Table, Text};
use crate::worlds::Granted;

/// Gives a room's `kb` as it is now, if there is such a room.
type RoomReader = Box<dyn Fn(&str) -> Result<Option<Table>> + Send + Sync>;

/// The grants of one host. They hold for the evaluations that it runs, and no world keeps them.
pub struct Attachments {
    granted: BTreeMap<Text, Granted>,
    read: RoomReader,
}

impl Default for Attachments {
    fn default() -> Self {
        Self::new(BTreeMap::new(), |_| Ok(None))
    }
}

impl Attachments {
    pub fn new(
        granted: BTreeMap<Text, Granted>,
        read: impl Fn(&str) -> Result<Option<Table>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            granted,
            read: Box::new(read),
        }
    }

    /// Fails unless the scripts of `room` may read `other`. It does not tell whether that exists.
    pub fn require(&self, room: &Text, other: &Text) -> Result<()> {
        let granted = self.granted.get(room);
        if granted.is_some_and(|granted| granted.contains(other)) {
            return Ok(());
        }
        let hint = match granted {
            Some(granted) => format!("it may attach {:?}", Vec::from_iter(granted)),
            None => format!(
                "the host grants that, as with `attach` under `[rooms.{room}]` in its configuration"
            ),
        };
        let message = format!("the room {room:?} may not attach {other:?}");
        Err(Error::new(Code::NotGranted, message).with_hint(hint))
    }

    /// The `kb` of `other` as it is now, for the scripts of `room`.
    pub fn open(&self, room: &Text, other: &Text) -> Result<Table> {
        self.require(room, other)?;
        (self.read)(other)?.ok_or_else(|| {
            Error::new(Code::NotFound, format!("there is no room named {other:?}"))
                .with_hint("the first evaluation in a room makes it")
        })
    }
}
