//! Sending the calls that scripts have noted in a world's outbox.

use futures_lite::future::block_on;
use serde::Serialize;

use super::World;
use crate::effects::{self, SendOptions};
use crate::error::{Code, Error, Result};
use crate::limits::CancelToken;
use crate::value::{Data, Value};
use crate::worlds::systems::{OUTBOX, outbox};

/// A call that waits in an outbox.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OutboxEntry {
    /// The call's key, which is the same in every world that the entry comes into.
    pub key: String,
    /// The capability, such as `tool::pay`.
    pub tool: String,
    /// The arguments, as an array.
    pub args: Data,
}

impl OutboxEntry {
    fn new((id, entry): (&str, &Value)) -> Self {
        let field = |name| Data(entry.clone()).get(name).unwrap_or_default();
        Self {
            key: id.into(),
            tool: field("tool").to_string(),
            args: field("args"),
        }
    }
}

impl World {
    /// The entries of this world's outbox that are not sent yet, oldest first.
    pub fn outbox(&self) -> Result<Vec<OutboxEntry>> {
        let world = self.committed()?;
        let entries = effects::pending_entries(self.tree(), world.table(OUTBOX)?)?;
        Ok(entries.into_iter().map(OutboxEntry::new).collect())
    }

    /// Those of [`Self::outbox`] that this fork has added, and that a merge brings to its parent.
    pub fn outbox_additions(&self) -> Result<Vec<OutboxEntry>> {
        let world = self.committed()?;
        let Ok(slot) = world.slot(OUTBOX) else {
            return Ok(Vec::new());
        };
        let mut added = world.table(OUTBOX)?.clone();
        for (key, _) in slot.base.as_table().into_iter().flat_map(|it| it.iter()) {
            added.remove(key);
        }
        let entries = effects::pending_entries(self.tree(), &added)?;
        Ok(entries.into_iter().map(OutboxEntry::new).collect())
    }

    /// Makes the calls of those of `entries` that are in [`Self::outbox`], in its order, and gives
    /// them with their results. It pays from this world's wallet, and stops at the first that fails.
    ///
    /// Each call has the time of one evaluation. An entry that was sent is never sent again, from
    /// this world or from any other.
    pub fn send(
        &self,
        entries: &[OutboxEntry],
        options: SendOptions,
        cancel: Option<&CancelToken>,
    ) -> Result<Vec<(OutboxEntry, Data)>> {
        block_on(self.send_async(entries, options, cancel))
    }

    /// Like [`Self::send`], but holds no thread while it waits.
    pub async fn send_async(
        &self,
        entries: &[OutboxEntry],
        options: SendOptions,
        cancel: Option<&CancelToken>,
    ) -> Result<Vec<(OutboxEntry, Data)>> {
        self.require_no_run()?;
        self.require_own_outbox()?;
        let _sending = self.tree().sending.lock().await;
        let chosen = std::collections::HashSet::<_>::from_iter(entries.iter().map(|it| &it.key));
        let mut due = self.outbox()?;
        due.retain(|entry| chosen.contains(&entry.key));
        let count = due.len();
        let mut sent = Vec::new();
        let mut failure = None;
        for entry in due {
            match self.send_one(&entry, options, cancel).await {
                Ok(result) => sent.push((entry, result)),
                Err(error) => {
                    failure = Some(error.with_remark(format!("{} of {count} sent", sent.len())));
                    break;
                }
            }
        }
        let cleared = self.clear_delivered();
        match failure {
            Some(error) => Err(error),
            None => cleared.map(|()| sent),
        }
    }

    async fn send_one(
        &self,
        entry: &OutboxEntry,
        options: SendOptions,
        cancel: Option<&CancelToken>,
    ) -> Result<Data> {
        let runtime = &self.host().0.runtime;
        if self.host().0.recordings.replay.is_some() {
            let message = "an outbox cannot be sent while a recording answers the calls";
            return Err(Error::new(Code::EffectDenied, message));
        }
        let cancel = self.cancel_tokens(cancel);
        let _turn = self.turn(&cancel).await?;
        let mut transaction = self.begin(cancel)?;
        transaction.world.set_action("send");
        let memory_pool = transaction.world.policy().memory_pool.clone();
        let world = &mut transaction.world;
        let meter = &mut transaction.meter;
        let work = async {
            let count = entry.args.items().count();
            let function = runtime.live_function(&entry.tool, count, world.policy(), meter);
            let function = function.await?;
            let args = entry.args.0.clone();
            effects::deliver(function.callee(), &entry.key, args, options, world, meter).await
        };
        let result = memory_pool.scope(work).await;
        let result = result.and_then(|result| transaction.commit(None).map(|()| result));
        transaction.end(result)
    }

    /// Makes sure that the entry with this key is never sent, from this world or from any other.
    pub fn drop_from_outbox(&self, key: &str) -> Result<OutboxEntry> {
        self.require_no_run()?;
        self.require_own_outbox()?;
        let _sending = block_on(self.tree().sending.lock());
        let found = self.outbox()?.into_iter().find(|entry| entry.key == key);
        let entry = found.ok_or_else(|| {
            let message = format!("the outbox has no entry with the key {key:?}");
            Error::new(Code::NotFound, message).with_hint("list the outbox to see its keys")
        })?;
        self.edit(|world, _| {
            effects::drop_delivery(key, &entry.tool, world);
            Ok(())
        })?;
        self.tree().sync()?;
        self.clear_delivered().map(|()| entry)
    }

    /// Takes out the entries that are done with. That only saves room, since receipts rule them out.
    fn clear_delivered(&self) -> Result<()> {
        self.edit(|world, _| {
            world.set_action("send");
            if world.require_writable(OUTBOX).is_err() {
                return Ok(());
            }
            for (key, _) in world.table(OUTBOX)?.clone().iter() {
                if effects::is_delivered(self.tree(), outbox::id_of(key))? {
                    world.table_mut(OUTBOX)?.remove(key);
                }
            }
            Ok(())
        })
    }
}
