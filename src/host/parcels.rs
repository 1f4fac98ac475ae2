//! Moving a fork to another host and back.

mod receipts;
mod visit;

use std::sync::Arc;

use futures_lite::future::block_on;
use uuid::Uuid;

pub(super) use visit::Visit;

use super::{Host, World};
use crate::error::{Code, Error, Result};
use crate::limits::{Limits, Meter};
use crate::store::parcel::{Departure, Direction, Packer, ParcelLabel, ScriptState, about_parcel};
use crate::worlds::{Amounts, Checkout, Escrow, Paused, ReadSet, Tree, Wallet};

impl Host {
    fn packer<'a>(&'a self, meter: &'a Meter) -> Packer<'a> {
        Packer {
            types: crate::store::Types {
                catalog: &self.0.catalog,
                codecs: &self.0.codecs,
            },
            language: &self.0.runtime.language,
            meter,
        }
    }
}

/// The limits of packing and unpacking. Fuel is for scripts, and none runs.
fn parcel_meter(limits: &Limits, tree: &Tree) -> Meter {
    let limits = Limits {
        fuel: None,
        ..*limits
    };
    Meter::new(limits.bounds(&tree.memory_pool, vec![tree.removing.clone()]))
}

impl World {
    /// Gives this fork as bytes for [`Host::unpack`], and puts it and its money in escrow: until
    /// [`Self::claim`], it can only be looked at or discarded, and its money counts as spent.
    ///
    /// It must have no open children and no stubs. A named fork stays in escrow in its home. In a world
    /// that was unpacked, this gives the way back, and ends the work there. So to take back a parcel that
    /// nobody has opened, unpack it at home and claim what that visitor packs.
    ///
    /// | | Out | Back |
    /// |---|---|---|
    /// | Systems | With the fork's rights. A shared one stays behind | The changes. New messages are by who claims them |
    /// | Variables, functions, the random stream | Yes | Yes |
    /// | Money | The fork's wallet | That, less all that was spent. What the other host minted stays there |
    /// | Effects | Those that [`Host::unpack`] lists, unless the fork was denied them | No |
    /// | Capabilities and limits | The other host's, as narrow as the fork's | No |
    /// | Receipts | Those that a stopped Run needs | The last 10,000 new ones, by who claims them |
    ///
    /// An embedder's system needs [`System::save`](crate::System::save) and `load`, and a value of an
    /// embedder's type a [codec](crate::Builder::codec), on both hosts. Ids, snapshots and what a world knows
    /// of real folders mean nothing once they have travelled, though files keep their permission bits.
    ///
    /// ```
    /// use manyworlds::{ForkOptions, Host};
    ///
    /// let main = Host::new().main()?;
    /// main.mint("calls", 10)?;
    /// let fork = main.fork_with(None, &ForkOptions::new().grant("calls", 4))?;
    /// let outward = fork.pack()?;
    ///
    /// let elsewhere = Host::new().unpack(&outward, &[])?;
    /// elsewhere.eval(r#"budget::spend(#{calls: 1}); kb::put("answer", 42)"#)?;
    /// let homeward = elsewhere.pack()?;
    ///
    /// fork.claim(&homeward)?;
    /// fork.merge()?;
    /// assert_eq!(main.eval(r#"kb::get("answer")"#)?.as_int(), Some(42));
    /// assert_eq!(main.balance()?["calls"], 9);
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    pub fn pack(&self) -> Result<Vec<u8>> {
        self.pack_with(&Amounts::new())
    }

    /// Like [`Self::pack`], and takes `grant` along from the parent's wallet. A stopped Run has no
    /// money of its own, so it takes only that.
    ///
    /// A Run that has ended there comes back for review, and one that has stopped again can be resumed at
    /// home. A call that was cut short on one host and is retried on another is approved and paid for again,
    /// since neither takes the other's word for that. Both must be of a release that compiles the script alike.
    ///
    /// ```
    /// use manyworlds::{Decision, Host, RunOptions};
    ///
    /// let main = Host::new().main()?;
    /// let _ = main.run(r#"kb::put("n", 2 * person::ask("How many?"))"#, &RunOptions::new().name("job"));
    /// let job = main.named("job")?;
    ///
    /// let visitor = Host::new().unpack(&job.pack_with(&Default::default())?, &["person"])?;
    /// visitor.resume_with("job", &Decision::Answer(21.into())).result?;
    ///
    /// job.claim(&visitor.pack()?)?;
    /// job.merge()?;
    /// assert_eq!(main.eval(r#"kb::get("n")"#)?.as_int(), Some(42));
    /// # Ok::<(), manyworlds::Error>(())
    /// ```
    pub fn pack_with(&self, grant: &Amounts) -> Result<Vec<u8>> {
        self.committed()?;
        let parent = self.parent_to_settle_with()?;
        let _reserved = self.reserve_stopped_run()?;
        let _turn = block_on(self.turn(&[]))?;
        let mut world = self.check_out("pack")?;
        world.require_no_children("packed")?;
        world.require_no_stubs("packed")?;
        let meter = parcel_meter(self.limits(), self.tree());
        let _entered = world.policy().memory_pool.enter();
        let wallet = self.escrow_wallet(&world)?;
        let ledger = &self.tree().ledger;
        if self.node().is_running() {
            return self.put_in_escrow(&mut world, wallet, grant.clone(), &meter);
        }
        let parent = parent.committed()?;
        world.follow(parent.slots(), || meter.watchdog())?;
        ledger.grant(parent.wallet(), wallet, grant)?;
        let packed = self.put_in_escrow(&mut world, wallet, ledger.holdings(wallet), &meter);
        if packed.is_err() {
            ledger.grant(wallet, parent.wallet(), grant)?;
        }
        packed
    }

    fn put_in_escrow(
        &self,
        world: &mut Checkout,
        wallet: Wallet,
        money: Amounts,
        meter: &Meter,
    ) -> Result<Vec<u8>> {
        let escrow = Arc::new(Escrow {
            ticket: Uuid::new_v4(),
            grant: money,
            first_receipt: self.tree().receipts.next_number(),
        });
        let script = self.script_state(world, meter)?;
        let bytes = self.write_parcel(world, &script, &escrow, meter);
        let bytes = bytes.map_err(|error| error.about("the fork cannot be packed"))?;
        let ledger = &self.tree().ledger;
        ledger.spend(wallet, &escrow.grant)?;
        world.set_escrow(Some(escrow.clone()));
        if let Err(error) = self.check_in_with(world, script, meter) {
            ledger.refund(wallet, &escrow.grant);
            return Err(error);
        }
        Ok(bytes)
    }

    fn write_parcel(
        &self,
        world: &Checkout,
        script: &ScriptState,
        escrow: &Escrow,
        meter: &Meter,
    ) -> Result<Vec<u8>> {
        let catalog = &self.tree().catalog;
        let systems = world
            .slots()
            .open()
            .filter(|(system, slot)| match self.visit() {
                Some(_) => slot.is_written(),
                None => !catalog.is_shared(*system),
            });
        let systems = systems.map(|(system, slot)| (catalog.name(system).clone(), slot.access));
        let mut label = ParcelLabel {
            direction: Direction::Outward,
            ticket: escrow.ticket,
            world: world.id(),
            name: self.node().name(),
            purpose: world.purpose().clone(),
            narrowing: world.policy().narrowing.clone(),
            systems: systems.collect(),
            money: escrow.grant.clone(),
            stream: world.stream().clone(),
            run: self.node().run().filter(|_| self.node().is_running()),
            receipts: self.receipts_to_pack()?,
            first_receipt: escrow.first_receipt,
        };
        let packer = self.host().packer(meter);
        let Some(visit) = self.visit() else {
            let reads = ReadSet::default();
            return packer.write(label, world, script, &reads, &Departure::default());
        };
        label.direction = Direction::Homeward;
        label.ticket = visit.ticket;
        label.money = visit.money_left();
        label.run = self.node().run();
        packer.write(label, world, script, &self.node().reads(), &visit.departure)
    }

    /// Takes in the parcel that [`Self::pack`] gave in the world that was unpacked from this fork:
    /// its changes, its reads, its variables, its receipts and the money that is left. The fork can
    /// then be used, reviewed and merged again. If it fails, the fork stays in escrow.
    pub fn claim(&self, parcel: &[u8]) -> Result<()> {
        let _turn = block_on(self.turn(&[]))?;
        let mut world = self.check_out_even_if_packed("claim")?;
        let escrow = world.escrow().filter(|_| self.visit().is_none());
        let escrow = escrow.cloned().ok_or_else(|| {
            Error::new(Code::AlreadySettled, "the fork waits for no parcel")
                .with_hint("a parcel is claimed once, by the fork that was packed")
        })?;
        let meter = parcel_meter(self.limits(), self.tree());
        let _entered = world.policy().memory_pool.enter();
        let packer = self.host().packer(&meter);
        let parcel = packer.open(parcel)?;
        self.require_return_of(&escrow, &parcel.label)?;
        let departure = Departure {
            slots: world.slots().clone(),
            variables: self.script_state(&mut world, &meter)?.variables().clone(),
        };
        let arrival = packer.read(&parcel, &departure)?;
        let taken = world.take_from_visitor(&arrival.slots, &arrival.reads, &meter.watchdog());
        taken.map_err(about_parcel)?;
        meter.overdrawn().map_or(Ok(()), Err)?;

        let label = parcel.label;
        let wallet = self.escrow_wallet(&world)?;
        let former_run = self.node().run();
        self.take_receipts_of(&label, &escrow, &mut world)?;
        world.set_escrow(None);
        let former_stream = std::mem::replace(world.stream_mut(), label.stream);
        if let Err(error) = self.check_in_with(&mut world, arrival.script, &meter) {
            *world.stream_mut() = former_stream;
            self.node().set_run(former_run);
            return Err(error);
        }
        world.pass_reads_up();
        // Only now, or another thread could store the refund while the escrow is still on the disk.
        self.tree().ledger.refund(wallet, &label.money);
        self.tree().sync()
    }

    /// The money that this fork has in escrow, if it is packed.
    pub fn escrow(&self) -> Result<Option<Amounts>> {
        Ok(self.committed()?.escrow().map(|it| it.grant.clone()))
    }

    fn require_return_of(&self, escrow: &Escrow, label: &ParcelLabel) -> Result<()> {
        if label.ticket != escrow.ticket {
            let message = "the parcel is another fork's, or from an earlier packing of this one";
            return Err(Error::bad_argument(message)
                .with_hint("a parcel is claimed once, by the fork that was packed"));
        }
        if label.direction == Direction::Outward {
            return Err(Error::bad_argument("the parcel is on its way out")
                .with_hint("unpack it, and claim what `pack` gives in that world"));
        }
        for (resource, amount) in &label.money {
            let granted = escrow.grant.get(resource).copied().unwrap_or(0);
            if *amount > granted {
                let message =
                    format!("the parcel brings {amount} {resource:?}, and took {granted}");
                return Err(Error::new(Code::NotGranted, message));
            }
        }
        if label.run.is_some() != self.node().is_running() {
            let message = "the parcel and the fork differ in whether they are a Run";
            return Err(Error::new(Code::BadFile, message));
        }
        Ok(())
    }

    /// The wallet that the escrow comes from and returns to. A Run's is its parent's.
    fn escrow_wallet(&self, world: &Checkout) -> Result<Wallet> {
        if self.node().is_running() {
            Ok(self.parent_to_settle_with()?.committed()?.wallet())
        } else {
            Ok(world.wallet())
        }
    }

    /// The interpreter or the paused computation, without what nothing can reach.
    fn script_state(&self, world: &mut Checkout, meter: &Meter) -> Result<ScriptState> {
        let Some(mut paused) = self.node().paused() else {
            world.interpreter_mut().collect(&meter.watchdog())?;
            return Ok(ScriptState::AtRest(world.interpreter().clone()));
        };
        paused.machine.tidy(&meter.watchdog())?;
        Ok(ScriptState::Paused(paused.machine.into()))
    }

    fn check_in_with(
        &self,
        world: &mut Checkout,
        script: ScriptState,
        meter: &Meter,
    ) -> Result<()> {
        let mut paused = None;
        match script {
            ScriptState::AtRest(interpreter) => world.set_interpreter(interpreter),
            ScriptState::Paused(machine) => paused = Some(Paused::of_run(*machine)),
        }
        world.check_in(paused, Some(&meter.watchdog()))
    }
}
