//! Runs untrusted [Rhai](https://rhai.rs) scripts in forkable worlds.
//!
//! A [`World`] holds an interpreter, a knowledge base, files and a budget. Forking one takes
//! constant time, and a fork never has more authority than its parent. A [`Host`] holds the worlds,
//! and says what they may use.
//!
//! # Evaluate a script
//!
//! Variables and functions last from one evaluation to the next. One that fails changes nothing.
//!
//! ```
//! use manyworlds::{Code, Host};
//!
//! let main = Host::new().main()?;
//! main.eval("let total = 40; fn add(a, b) { a + b }")?;
//! assert_eq!(main.eval("total = 0; 1 / 0").unwrap_err().code(), Code::Runtime);
//! assert_eq!(main.eval("add(total, 2)")?.as_int(), Some(42));
//! # Ok::<(), manyworlds::Error>(())
//! ```
//!
//! # Pass values in and out
//!
//! ```
//! use manyworlds::{Data, Host};
//!
//! #[derive(serde::Serialize, serde::Deserialize, PartialEq, Debug)]
//! struct Order { item: String, count: u32 }
//!
//! let host = Host::new();
//! let script = host.compile("order.count *= 2; order")?;
//! let order = Data::from_serde(Order { item: "rye".into(), count: 3 })?;
//! let doubled: Order = host.main()?.eval(script.input("order", order))?.to()?;
//! assert_eq!(doubled, Order { item: "rye".into(), count: 6 });
//! # Ok::<(), manyworlds::Error>(())
//! ```
//!
//! # Review what a script did before it counts
//!
//! ```
//! use manyworlds::{ForkOptions, Host, MergeOptions};
//!
//! let main = Host::new().main()?;
//! let draft = main.fork_with(None, &ForkOptions::new().read_only("kb").max_fuel(1_000_000))?;
//! draft.eval(r#"fs::write("notes.txt", "hello")"#)?;
//! let review = draft.review()?;
//! assert_eq!(review.changes.items().count(), 1);
//! draft.merge_with(&MergeOptions::new().reviewed(&review.token))?;
//! assert_eq!(main.eval(r#"fs::read("notes.txt")"#)?.as_str(), Some("hello"));
//! # Ok::<(), manyworlds::Error>(())
//! ```
//!
//! # Give scripts more to call
//!
//! A pure function is an ordinary Rhai registration. Whatever reaches outside is a [`Capability`],
//! with an effect class and perhaps a cost. A store that forks with its world is a [`System`].
//!
//! ```
//! use manyworlds::{Capability, Declaration, Host};
//!
//! let declaration = Declaration::new("llm::ask(prompt)", "Asks the model.").effect("net").cost("tokens", 10);
//! let ask = Capability::asynchronous(declaration, |_call, (prompt,): (String,)| async move {
//!     Ok(format!("about {prompt}"))
//! });
//! let host = Host::builder()
//!     .engine(|engine| _ = engine.register_fn("shout", |text: &str| text.to_uppercase()))
//!     .capability(ask)
//!     .build()?;
//! let main = host.main()?;
//! main.mint("tokens", 25)?;
//! assert_eq!(main.eval(r#"shout(llm::ask("rye"))"#)?.as_str(), Some("ABOUT RYE"));
//! assert_eq!(main.balance()?["tokens"], 15);
//! # Ok::<(), manyworlds::Error>(())
//! ```
//!
//! # Serve many tenants
//!
//! ```
//! use manyworlds::{Code, Host, Limits, RootOptions};
//!
//! # futures_lite::future::block_on(async {
//! let host = Host::new();
//! let limits = Limits { fuel: Some(100_000), memory: 8 << 20, ..Limits::default() };
//! let tenant = host.root("tenant-7", RootOptions::new().limits(limits))?;
//! assert_eq!(tenant.eval_async("loop {}").await.unwrap_err().code(), Code::LimitFuel);
//! host.remove_root("tenant-7")
//! # })?;
//! # Ok::<(), manyworlds::Error>(())
//! ```
//!
//! # Keep worlds on disk
//!
//! ```
//! use manyworlds::Host;
//!
//! # let folder = tempfile::tempdir()?;
//! let open = || Host::builder().home(folder.path()).build()?.main();
//! open()?.eval("let n = 0; let bump = || { n += 1; n }; bump.call()")?;
//! assert_eq!(open()?.call("bump", [])?.as_int(), Some(2));
//! # Ok::<(), manyworlds::Error>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs)]
// Rustdoc follows a `World` down through all of Rhai's types, to find whether it is `Send`.
#![recursion_limit = "256"]

mod background;
mod capabilities;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "connect")]
pub mod connect;
mod diagnose;
mod effects;
mod error;
mod formats;
mod host;
mod infer;
mod interp;
mod knowledge;
mod limits;
mod memory;
mod runtime;
mod search;
mod store;
mod threads;
mod value;
mod worlds;

pub use background::{PerProcess, sleep, unblock};
pub use diagnose::{Check, Warning};
pub use effects::{Call, Decision, Declaration, Field, SendOptions};
pub use error::{Code, Error, Location, Remedy, Result, Source};
pub use formats::options::{DataFormat, DataOptions, DecimalMark};
pub use host::OutboxEntry;
pub use host::{Builder, Capability, Checkpoint, Host, MergeOptions, Outcome, Part, Review};
pub use host::{CommitDiff, Lease, WorldScope};
pub use host::{FileAction, FileChange, FolderOptions, Prefer, SkipCause};
pub use host::{RootOptions, Run, RunInfo, RunOptions, RunStatus, Script, Totals, World};
pub use limits::{CancelToken, Limits};
pub use rhai;
pub use runtime::{Lockstep, Report};
pub use value::Data;
pub use worlds::systems::origin::FileOrigin;
pub use worlds::{
    Amounts, Change, Conflict, ForkOptions, Receipt, ReceiptOutcome, Side, Sides, System,
};
pub use worlds::{Comment, PendingCall, PendingReason, Proposal};
pub use worlds::{
    Commit, Descriptor, MergeConflict, Settle, Status, SystemChange, SystemDescriptor,
};

/// The manual's examples in Rust.
#[cfg(doctest)]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/parcels.md")]
struct Manual;
