//! An outside store as a `System`: a double-entry book in SQLite. `cargo run --example sqlite_book`.
//!
//! Entries are never changed, and each points to the one before it. So a world's state is only the
//! id of its last entry: forking copies a number, and rolling back returns to an earlier one. A merge
//! replays the child's entries on the parent's book, under the rule that no account is overdrawn.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use manyworlds::{
    Builder, Call, Capability, Change, Code, Conflict, Data, Declaration, Error, Host, Result,
};
use manyworlds::{Side, Sides, System};
use rusqlite::Connection;

/// The only account that may go below zero.
const EQUITY: &str = "equity";
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS entries (id INTEGER PRIMARY KEY, previous, credit, debit, amount)";
/// The entries after ?2, up to ?1.
const HISTORY: &str = "
    WITH RECURSIVE history AS (
        SELECT * FROM entries WHERE id = ?1 AND id != ?2
        UNION ALL SELECT entries.* FROM entries JOIN history ON entries.id = history.previous AND entries.id != ?2
    ) SELECT credit, debit, amount FROM history ORDER BY id";

/// An amount, from one account to another.
type Entry = (String, String, i64);
/// The id of a book's last entry, or 0.
type Last = i64;

#[derive(Clone)]
struct Book(Arc<Mutex<Connection>>);

fn io(error: rusqlite::Error) -> Error {
    Error::new(Code::Io, error.to_string())
}

fn balance(entries: &[Entry], account: &str) -> i64 {
    entries
        .iter()
        .map(|(from, to, amount)| amount * (i64::from(to == account) - i64::from(from == account)))
        .sum()
}

/// The book's one rule.
fn allows(entries: &[Entry], (from, _, amount): &Entry) -> bool {
    (1..1 << 32).contains(amount) && (from == EQUITY || balance(entries, from) >= *amount)
}

impl Book {
    fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path).map_err(io)?;
        connection.execute_batch(SCHEMA).map_err(io)?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    fn sql(&self) -> MutexGuard<'_, Connection> {
        self.0.lock().expect("no query panics")
    }

    fn entries(&self, after: Last, last: Last) -> Result<Vec<Entry>> {
        let sql = self.sql();
        let mut query = sql.prepare_cached(HISTORY).map_err(io)?;
        query
            .query_map([last, after], |row| row.try_into())
            .and_then(Iterator::collect)
            .map_err(io)
    }

    fn append(&self, last: Last, (from, to, amount): &Entry) -> Result<Last> {
        let insert = "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?) RETURNING id";
        self.sql()
            .query_row(insert, (last, from, to, amount), |row| row.get(0))
            .map_err(io)
    }

    /// The child's entries, each with whether the parent's book allows it.
    fn replay(&self, sides: &Sides<Last>) -> Result<Vec<(Entry, bool)>> {
        let mut book = self.entries(0, *sides.parent)?;
        let check = |entry: Entry| {
            let is_allowed = allows(&book, &entry);
            book.extend(is_allowed.then(|| entry.clone()));
            (entry, is_allowed)
        };
        Ok(self
            .entries(*sides.base, *sides.child)?
            .into_iter()
            .map(check)
            .collect())
    }

    /// Adds the book as the system `name`, with `name::post` and `name::balance`.
    fn install(&self, name: &'static str, builder: Builder) -> Builder {
        let writer = self.clone();
        let reader = self.clone();
        let post = move |call: Call, entry: Entry| {
            call.change_state(name, |last: &mut Last| {
                if !allows(&writer.entries(0, *last)?, &entry) {
                    return Err(Error::new(
                        Code::BadArgument,
                        format!("{} cannot pay {}", entry.0, entry.2),
                    ));
                }
                writer.append(*last, &entry).map(|id| *last = id)
            })
        };
        let read = move |call: Call, (account,): (String,)| {
            Ok(balance(&reader.entries(0, call.state(name)?)?, &account))
        };
        builder
            .system(name, self.clone())
            .capability(Capability::blocking(
                Declaration::new(
                    &format!("{name}::post(from, to, amount)"),
                    "Posts an entry.",
                ),
                post,
            ))
            .capability(Capability::blocking(
                Declaration::new(
                    &format!("{name}::balance(account)"),
                    "What an account holds.",
                ),
                read,
            ))
    }
}

impl System for Book {
    type State = Last;

    fn open(&self) -> Result<Last> {
        Ok(0)
    }

    fn diff(&self, sides: &Sides<Last>) -> Result<Vec<Change>> {
        let change = |(at, entry)| {
            Ok(Change {
                key: Data::from(at),
                before: None,
                after: Some(Data::from_serde(entry)?),
            })
        };
        (0..)
            .zip(self.entries(*sides.base, *sides.child)?)
            .map(change)
            .collect()
    }

    fn precheck(&self, sides: &Sides<Last>) -> Result<Vec<Conflict>> {
        let conflict = |((from, _, amount), _): (Entry, bool)| Conflict {
            key: from.into(),
            field: Vec::new(),
            base: None,
            parent: None,
            child: Some(amount.into()),
        };
        Ok(self
            .replay(sides)?
            .into_iter()
            .filter(|(_, is_allowed)| !is_allowed)
            .map(conflict)
            .collect())
    }

    fn merge(&self, sides: &Sides<Last>, winner: Side) -> Result<Last> {
        let entries = self.replay(sides)?;
        if winner == Side::Child && entries.iter().any(|(_, is_allowed)| !is_allowed) {
            return Err(Error::new(
                Code::Conflict,
                "no side may overdraw an account",
            ));
        }
        // If this fails halfway, no world points to the new rows, so merging again is safe.
        let mut allowed = entries.iter().filter(|(_, is_allowed)| *is_allowed);
        allowed.try_fold(*sides.parent, |last, (entry, _)| self.append(last, entry))
    }

    fn save(&self, last: &Last) -> Result<Data> {
        Ok(Data::from(*last))
    }

    fn load(&self, saved: &Data) -> Result<Last> {
        saved.to()
    }
}

/// Two forks spend the same cash. The second conflicts, and its `kb` stays out with its entries.
const MERGE: &str = r#"
    shop::post("equity", "cash", 100);
    let plans = ["oven", "van"].map(|item| {
        let plan = world::fork();
        plan.run(|| { shop::post("cash", item, 70); kb::put(item, "bought"); });
        plan
    });
    plans[0].merge();
    let refused = ();
    try { plans[1].merge(); } catch (error) { refused = error.code; plans[1].discard(); }
    [refused, shop::balance("cash"), kb::keys("")]
"#;

/// How likely is it that 30 in cash pays two bills of 10 or 20? Each path has a book of its own.
const INFER: &str = r#"
    let pays = infer::enumerate(|| {
        try {
            for bill in 0..2 { shop::post("cash", "bills", sample(choice([10, 20]))); }
        } catch { return false; }
        true
    }, #{world_policy: "fork"});
    [pays.prob(true), shop::balance("cash")]
"#;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let shop = Book::open(&folder.path().join("shop.db"))?;
    let tax = Book::open(&folder.path().join("tax.db"))?;
    let open = || {
        tax.install("tax", shop.install("shop", Host::builder()))
            .home(folder.path().join("home"))
            .build()?
            .main()
    };

    let main = open()?;
    assert_eq!(
        main.eval(MERGE)?.to_string(),
        r#"["conflict", 30, ["oven"]]"#
    );
    assert_eq!(main.eval(INFER)?.to_string(), "[0.75, 30]");

    // The second book fails after the first has merged.
    let sale = main.fork_named("sale")?;
    sale.eval(
        r#"shop::post("equity", "cash", 50); tax::post("equity", "due", 10); kb::put("sales", 1);"#,
    )?;
    tax.sql()
        .execute_batch("PRAGMA query_only = true")
        .map_err(io)?;
    println!("{}", sale.merge().expect_err("the tax book is read-only"));
    drop((main, sale));

    // A new host finds the merge half done, and finishes it without posting anything twice.
    tax.sql()
        .execute_batch("PRAGMA query_only = false")
        .map_err(io)?;
    let main = open()?;
    let totals = r#"[shop::balance("cash"), tax::balance("due"), kb::get("sales")]"#;
    assert_eq!(main.eval(totals)?.to_string(), "[80, 0, ()]");
    main.named("sale")?.merge()?;
    assert_eq!(main.eval(totals)?.to_string(), "[80, 10, 1]");
    println!("the merge was resumed from the home");
    Ok(())
}
