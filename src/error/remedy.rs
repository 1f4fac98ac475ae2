//! What a host can do about an error, as data.

/// A step that only the host can take. The error's hint says it in the library's words, and a front
/// end can say it in its own, such as the name of a flag.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Raise the root's limit on fuel.
    RaiseFuel,
    /// Raise the root's limit on time.
    RaiseTime,
    /// Raise the root's limit on memory.
    RaiseMemory,
    /// Mint more of this resource.
    Mint(String),
    /// Give scripts the tool with this name.
    AddTool(String),
    /// Give scripts a model.
    AddModel,
    /// Say with [`DataOptions`](crate::DataOptions) how data is written. It has the name of the
    /// constant that a file is read for, unless a script is parsing text.
    SetDataOption(Option<String>),
    /// Merge in spite of stale reads.
    AcceptStale,
    /// Give the conflicts to one side.
    PickSide,
    /// Give the conflicts of a revert to one side.
    PickRevertSide,
    /// Look at the list of the world's commits.
    ListHistory,
    /// Open the home read-only.
    OpenReadOnly,
    /// Keep the Run for review, or evaluate in a named world.
    KeepRun,
    /// Look at the list of the named worlds and the Runs.
    ListWorlds,
    /// Resume the Run with this name, or discard it.
    ResumeRun(String),
    /// Look at the list of the Runs, with their pending calls.
    ListRuns,
    /// Approve or deny the calls that the Run with this name waits at.
    ApproveCall(String),
    /// Answer the question of the Run with this name.
    AnswerCall(String),
    /// Retry or answer the uncertain call of the Run with this name.
    RetryCall(String),
    /// Send an outbox with approval.
    ApproveSending,
    /// Retry or drop the entry of an outbox that has this key.
    RetrySending(String),
    /// Release the Run with this name.
    ReleaseRun(String),
}
