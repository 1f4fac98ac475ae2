//! Money. The ledger lies outside every world, so a fork cannot copy it and a rollback cannot
//! restore it. At all times, minted = spent + all balances.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use event_listener::Event;
use foldhash::HashMap;
use im::ordmap::{DiffItem, OrdMap};
use parking_lot::Mutex;

use super::Id;
use crate::error::{Code, Error, Remedy, Result};

/// An amount of each resource, such as `tokens`.
pub type Amounts = BTreeMap<String, i64>;

/// Where a world keeps its money.
#[derive(Clone, Copy, PartialEq)]
pub struct Wallet {
    pub id: Id,
    /// The nearest durable world.
    pub anchor: Id,
    /// The world that gets the money back if the process dies: the anchor, or its parent if it is a
    /// Run under way.
    pub backer: Id,
}

impl Wallet {
    /// The wallet of a durable world.
    pub fn of_durable(id: Id) -> Self {
        Self {
            id,
            anchor: id,
            backer: id,
        }
    }

    /// This wallet, as the Run `run` spends from it.
    pub fn lent_to(self, run: Id) -> Self {
        Self {
            anchor: run,
            ..self
        }
    }
}

/// The part of a ledger that outlasts the process.
#[derive(Clone, Default)]
pub struct Accounts {
    pub minted: Amounts,
    pub spent: Amounts,
    /// The money of each durable world, with that of its descendants that are not.
    pub anchored: OrdMap<Id, Amounts>,
}

impl Accounts {
    /// Whether as much has been minted and spent as in `other`, whoever holds the rest.
    pub fn has_totals_of(&self, other: &Self) -> bool {
        self.minted == other.minted && self.spent == other.spent
    }

    /// The worlds whose money is not the same in `newer`. It costs what has changed.
    pub fn changed_anchors<'a>(&'a self, newer: &'a Self) -> impl Iterator<Item = Id> {
        self.anchored.diff(&newer.anchored).map(|item| match item {
            DiffItem::Add(id, _) | DiffItem::Remove(id, _) => *id,
            DiffItem::Update { new, .. } => *new.0,
        })
    }
}

#[derive(Default)]
struct Books {
    accounts: Accounts,
    wallets: HashMap<Id, Amounts>,
    /// What each wallet has reserved for calls that are under way. It counts as spent meanwhile.
    reserved: HashMap<Id, Amounts>,
    tabs: HashMap<Id, Tab>,
    /// What the wallets hold beyond real money, while calls are replayed.
    advanced: Amounts,
    spendings: u64,
}

/// A wallet that holds nothing. It spends another's money, and counts what it has taken.
struct Tab {
    payer: Id,
    taken: Amounts,
}

#[derive(Default)]
pub struct Ledger {
    books: Mutex<Books>,
    reservation_ended: Event,
    /// Spares worlds the lock until there is any money.
    in_use: AtomicBool,
}

/// Adds `amounts` times `sign`, and leaves out what comes to nothing.
pub fn add(to: &mut Amounts, amounts: &Amounts, sign: i64) {
    for (resource, amount) in amounts {
        *to.entry(resource.clone()).or_default() += sign * amount;
    }
    to.retain(|_, amount| *amount != 0);
}

impl Books {
    /// The wallet that holds the money which `wallet` spends.
    fn payer(&self, wallet: Wallet) -> Id {
        let mut id = wallet.id;
        while let Some(tab) = self.tabs.get(&id) {
            id = tab.payer;
        }
        id
    }

    fn post(&mut self, wallet: Wallet, amounts: &Amounts, sign: i64) {
        let mut payer = wallet.id;
        while let Some(tab) = self.tabs.get_mut(&payer) {
            add(&mut tab.taken, amounts, -sign);
            payer = tab.payer;
        }
        let own = self.wallets.entry(payer).or_default();
        let anchored = self.accounts.anchored.entry(wallet.backer).or_default();
        add(own, amounts, sign);
        add(anchored, amounts, sign);
        if anchored.is_empty() {
            self.accounts.anchored.remove(&wallet.backer);
        }
        if own.is_empty() {
            self.wallets.remove(&payer);
        }
    }

    /// Changes what a wallet holds, and not the accounts that are stored.
    fn post_advance(&mut self, wallet: Wallet, amounts: &Amounts, sign: i64) {
        if amounts.is_empty() {
            return;
        }
        let stored = self.accounts.anchored.clone();
        self.post(wallet, amounts, sign);
        self.accounts.anchored = stored;
        add(&mut self.advanced, amounts, sign);
    }

    /// The real money of the durable world that `wallet` belongs to, with that of all its forks.
    fn real(&self, wallet: Wallet, resource: &str) -> i64 {
        let held = self.accounts.anchored.get(&wallet.backer);
        held.and_then(|held| held.get(resource)).map_or(0, |it| *it)
    }

    /// Fails if `amounts` could only be paid with an advance.
    fn require_real(&self, wallet: Wallet, amounts: &Amounts) -> Result<()> {
        for (resource, &needed) in amounts {
            let real = self.real(wallet, resource);
            if real < needed && self.advanced.contains_key(resource) {
                let message = format!("this needs {needed} {resource}, and {real} are left");
                return Err(Error::new(Code::BudgetExceeded, message)
                    .with_hint("only the host can add more")
                    .with_remedy(Remedy::Mint(resource.clone())));
            }
        }
        Ok(())
    }

    fn spend(&mut self, wallet: Wallet, amounts: &Amounts) -> Result<()> {
        self.require_real(wallet, amounts)?;
        self.withdraw(wallet, amounts)?;
        add(&mut self.accounts.spent, amounts, 1);
        self.spendings += 1;
        Ok(())
    }

    /// Whether the wallet would hold `amounts` if all of its reservations came back.
    fn may_come_to_hold(&self, wallet: Wallet, amounts: &Amounts) -> bool {
        let Some(reserved) = self.reserved.get(&self.payer(wallet)) else {
            return false;
        };
        let mut most = self
            .wallets
            .get(&self.payer(wallet))
            .cloned()
            .unwrap_or_default();
        add(&mut most, reserved, 1);
        amounts
            .iter()
            .all(|(resource, needed)| most.get(resource).is_some_and(|most| most >= needed))
    }

    fn withdraw(&mut self, wallet: Wallet, amounts: &Amounts) -> Result<()> {
        require_positive(amounts)?;
        for (resource, &needed) in amounts {
            let held = self
                .wallets
                .get(&self.payer(wallet))
                .and_then(|own| own.get(resource))
                .copied()
                .unwrap_or(0);
            if held < needed {
                let message =
                    format!("this needs {needed} {resource}, and the wallet holds {held}");
                let error = Error::new(Code::BudgetExceeded, message);
                return Err(if self.payer(wallet) == wallet.backer {
                    error
                        .with_hint("only the host can add more")
                        .with_remedy(Remedy::Mint(resource.clone()))
                } else {
                    error.with_hint(format!(
                        "a fork has only what it is granted: `grant: #{{{resource}: {needed}}}`"
                    ))
                });
            }
        }
        self.post(wallet, amounts, -1);
        Ok(())
    }
}

fn require_positive(amounts: &Amounts) -> Result<()> {
    match amounts.iter().find(|(_, amount)| **amount <= 0) {
        Some((resource, amount)) => Err(Error::bad_argument(format!(
            "an amount must be positive, and {resource} is {amount}"
        ))),
        None => Ok(()),
    }
}

impl Ledger {
    /// Takes over stored accounts. `heir` gives the world that now holds an anchor's money.
    pub fn restore(&self, stored: Accounts, heir: impl Fn(Id) -> Id) {
        let mut books = self.books.lock();
        self.in_use.store(!stored.minted.is_empty(), Relaxed);
        for (&anchor, amounts) in &stored.anchored {
            books.post(Wallet::of_durable(heir(anchor)), amounts, 1);
        }
        books.accounts.minted = stored.minted;
        books.accounts.spent = stored.spent;
    }

    pub fn accounts(&self) -> Accounts {
        self.books.lock().accounts.clone()
    }

    /// How many times the amounts spent have changed.
    pub fn spendings(&self) -> u64 {
        self.books.lock().spendings
    }

    /// The accounts, and what all wallets hold together at the same moment.
    pub fn totals(&self) -> (Accounts, Amounts) {
        let books = self.books.lock();
        let mut held = Amounts::new();
        for own in books.wallets.values() {
            add(&mut held, own, 1);
        }
        add(&mut held, &books.advanced, -1);
        (books.accounts.clone(), held)
    }

    /// What a wallet holds, without the resources that it has none of.
    pub fn holdings(&self, wallet: Wallet) -> Amounts {
        let books = self.books.lock();
        let held = books.wallets.get(&books.payer(wallet));
        held.cloned().unwrap_or_default()
    }

    pub fn mint(&self, wallet: Wallet, amounts: &Amounts) -> Result<()> {
        require_positive(amounts)?;
        let mut books = self.books.lock();
        let minted = |resource| books.accounts.minted.get(resource).copied().unwrap_or(0);
        if let Some((resource, _)) = amounts
            .iter()
            .find(|(resource, more)| minted(*resource).checked_add(**more).is_none())
        {
            return Err(Error::bad_argument(format!(
                "no more than {} {resource} can ever be minted",
                i64::MAX
            )));
        }
        self.in_use.store(true, Relaxed);
        add(&mut books.accounts.minted, amounts, 1);
        books.post(wallet, amounts, 1);
        Ok(())
    }

    /// Mints what brings all that was ever minted of `resource` up to `cap`, and gives that amount.
    pub fn mint_up_to(&self, wallet: Wallet, resource: &str, cap: i64) -> i64 {
        let mut books = self.books.lock();
        let minted = books.accounts.minted.get(resource).copied().unwrap_or(0);
        if cap <= minted {
            return 0;
        }
        let amounts = Amounts::from([(resource.into(), cap - minted)]);
        self.in_use.store(true, Relaxed);
        add(&mut books.accounts.minted, &amounts, 1);
        books.post(wallet, &amounts, 1);
        cap - minted
    }

    /// Takes back what was just minted into `wallet`, unless some of it has left already.
    pub fn unmint(&self, wallet: Wallet, amounts: &Amounts) {
        let mut books = self.books.lock();
        if books.withdraw(wallet, amounts).is_ok() {
            add(&mut books.accounts.minted, amounts, -1);
        }
    }

    /// What a wallet holds of every resource that was ever minted.
    pub fn balance(&self, wallet: Wallet) -> Amounts {
        let books = self.books.lock();
        let held = |resource| {
            books
                .wallets
                .get(&books.payer(wallet))
                .and_then(|own| own.get(resource))
                .copied()
                .unwrap_or(0)
        };
        books
            .accounts
            .minted
            .keys()
            .chain(books.advanced.keys())
            .map(|resource| (resource.clone(), held(resource)))
            .collect()
    }

    /// Puts money into a wallet that can be handed down, but that pays for nothing and is never stored.
    pub fn advance(&self, wallet: Wallet, amounts: &Amounts) {
        self.in_use.fetch_or(!amounts.is_empty(), Relaxed);
        self.books.lock().post_advance(wallet, amounts, 1);
    }

    /// Takes back a part of what [`Self::advance`] gave.
    pub fn repay(&self, wallet: Wallet, amounts: &Amounts) {
        self.books.lock().post_advance(wallet, amounts, -1);
    }

    /// Takes all of `amounts`, or nothing.
    pub fn spend(&self, wallet: Wallet, amounts: &Amounts) -> Result<()> {
        self.books.lock().spend(wallet, amounts)
    }

    /// Gives back what was spent, and turns out not to have been used.
    pub fn refund(&self, wallet: Wallet, amounts: &Amounts) {
        self.correct(wallet, amounts, &Amounts::new());
    }

    /// Like [`Self::spend`], but waits while it is other reservations that leave too little.
    /// [`Self::end_reservation`] must follow.
    pub async fn reserve(&self, wallet: Wallet, amounts: &Amounts) -> Result<()> {
        require_positive(amounts)?;
        loop {
            let ended = {
                let mut books = self.books.lock();
                match books.spend(wallet, amounts) {
                    Ok(()) => {
                        let payer = books.payer(wallet);
                        add(books.reserved.entry(payer).or_default(), amounts, 1);
                        return Ok(());
                    }
                    Err(_) if books.may_come_to_hold(wallet, amounts) => {}
                    Err(error) => return Err(error),
                }
                self.reservation_ended.listen()
            };
            ended.await;
        }
    }

    /// Notes that no more of a reservation will come back, and wakes those who wait for it.
    pub fn end_reservation(&self, wallet: Wallet, amounts: &Amounts) {
        let mut books = self.books.lock();
        let payer = books.payer(wallet);
        let reserved = books.reserved.entry(payer).or_default();
        add(reserved, amounts, -1);
        if reserved.is_empty() {
            books.reserved.remove(&payer);
        }
        drop(books);
        self.reservation_ended.notify(usize::MAX);
    }

    /// Corrects a cost that was `reserved` to what was `used`, as far as the wallet reaches. Gives
    /// what was paid in the end.
    pub fn correct(&self, wallet: Wallet, reserved: &Amounts, used: &Amounts) -> Amounts {
        let mut books = self.books.lock();
        books.post(wallet, reserved, 1);
        add(&mut books.accounts.spent, reserved, -1);
        let held = books.wallets.get(&books.payer(wallet));
        let payable = |(resource, used): (&String, &i64)| {
            let real = books.real(wallet, resource);
            Some((resource.clone(), real.min(*held?.get(resource)?.min(used))))
        };
        let paid: Amounts = used
            .iter()
            .filter_map(payable)
            .filter(|(_, paid)| *paid > 0)
            .collect();
        books.post(wallet, &paid, -1);
        add(&mut books.accounts.spent, &paid, 1);
        books.spendings += 1;
        paid
    }

    pub fn grant(&self, from: Wallet, to: Wallet, amounts: &Amounts) -> Result<()> {
        if !amounts.is_empty() {
            let mut books = self.books.lock();
            if from.backer != to.backer {
                books.require_real(from, amounts)?;
            }
            books.withdraw(from, amounts)?;
            books.post(to, amounts, 1);
        }
        Ok(())
    }

    /// Lets the wallet `id` spend the money of `payer`, until [`Self::close_tab`].
    pub fn open_tab(&self, id: Id, payer: Wallet) -> Wallet {
        let tab = Tab {
            payer: payer.id,
            taken: Amounts::new(),
        };
        self.books.lock().tabs.insert(id, tab);
        Wallet { id, ..payer }
    }

    /// What has been taken on a tab, less what has come back.
    pub fn taken_on_tab(&self, id: Id) -> Amounts {
        let books = self.books.lock();
        books
            .tabs
            .get(&id)
            .map(|tab| tab.taken.clone())
            .unwrap_or_default()
    }

    pub fn close_tab(&self, id: Id) {
        self.books.lock().tabs.remove(&id);
    }

    /// Moves all that `from` holds.
    #[inline]
    pub fn sweep(&self, from: Wallet, to: Wallet) {
        if self.in_use.load(Relaxed) && from != to {
            let mut books = self.books.lock();
            if let Some(all) = books.wallets.get(&from.id).cloned() {
                books.post(from, &all, -1);
                books.post(to, &all, 1);
            }
        }
    }

    /// Divides all that `from` holds as evenly as whole numbers allow.
    pub fn split(&self, from: Wallet, among: &[Wallet]) {
        let mut books = self.books.lock();
        let Some(all) = books
            .wallets
            .get(&from.id)
            .filter(|_| !among.is_empty())
            .cloned()
        else {
            return;
        };
        books.post(from, &all, -1);
        for (at, wallet) in (0..).zip(among) {
            let share = |total: i64| {
                total / among.len() as i64 + i64::from(at < total % among.len() as i64)
            };
            books.post(
                *wallet,
                &all.iter()
                    .map(|(resource, total)| (resource.clone(), share(*total)))
                    .collect(),
                1,
            );
        }
    }
}
