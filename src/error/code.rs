//! The stable names of failures.

macro_rules! codes {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Why something failed. Each code displays as the stable name that scripts and `--json` see.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
        #[non_exhaustive]
        pub enum Code {
            $($(#[$doc])* #[error($name)] $variant,)*
        }

        impl Code {
            pub(crate) fn named(name: &str) -> Option<Self> {
                match name {
                    $($name => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

codes! {
    /// The text is not Rhai.
    Syntax = "syntax",
    /// One of Rhai's own errors, such as a division by zero or an unknown variable.
    Runtime = "runtime",
    /// The script threw a value.
    Thrown = "thrown",
    /// An `assert` failed.
    Assertion = "assertion",
    /// A part of Rhai that the sandbox leaves out.
    Unsupported = "unsupported",
    /// An argument or an option is wrong.
    BadArgument = "bad_argument",
    /// A value that is not data was stored, or passed between worlds.
    NotData = "not_data",
    /// No such file, module, capability, world or Run.
    NotFound = "not_found",
    /// The world was forked without this system.
    NoSystem = "no_system",
    /// The world lacks the right or the capability.
    NotGranted = "not_granted",
    /// Only a world's owner may do this.
    NotOwner = "not_owner",
    /// The world was merged or discarded.
    AlreadySettled = "already_settled",
    /// The world's children must be settled first.
    OpenChildren = "open_children",
    /// Both sides changed the same thing.
    Conflict = "conflict",
    /// The fork has changed since it was reviewed.
    StaleReview = "stale_review",
    /// A check did not give `true` on what a merge would have made.
    CheckFailed = "check_failed",
    /// A system that cannot be forked was needed in a simulation.
    SharedSystem = "shared_system",
    /// The wallet holds too little.
    BudgetExceeded = "budget_exceeded",
    /// The world lacks an effect class of a live capability.
    EffectDenied = "effect_denied",
    /// A tool failed, or its output is not JSON.
    ToolFailed = "tool_failed",
    /// A call was cut short, and nobody has said whether to make it again.
    UncertainCall = "uncertain_call",
    /// A call is not the one that a recording or a receipt holds.
    ReplayDiverged = "replay_diverged",
    /// A Run has stopped until a person decides.
    Waiting = "waiting",
    /// Every particle has weight zero.
    Degenerate = "degenerate",
    /// A figure was asked of a posterior that is known to be wrong.
    Unconverged = "unconverged",
    /// The time limit was passed.
    LimitTime = "limit_time",
    /// The fuel was used up.
    LimitFuel = "limit_fuel",
    /// The memory limit was passed.
    LimitMemory = "limit_memory",
    /// Calls, evaluations or a value are nested too deeply.
    LimitDepth = "limit_depth",
    /// The source text is too long.
    LimitSize = "limit_size",
    /// The host stopped the evaluation.
    Cancelled = "cancelled",
    /// A data file is malformed or ambiguous.
    BadFile = "bad_file",
    /// Another process has the home open.
    HomeLocked = "home_locked",
    /// The home is damaged, or the folder is not a home.
    HomeCorrupt = "home_corrupt",
    /// A later release wrote the home.
    HomeTooNew = "home_too_new",
    /// The home is a copy of one that still exists.
    HomeCopied = "home_copied",
    /// The operating system, or an embedder's system, reported a failure.
    Io = "io",
}
