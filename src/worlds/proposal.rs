//! What is said about a fork: who wrote it, why it is proposed, its checks and its discussion.
//!
//! All of that lies beside the fork's systems, where no script in the fork can reach it.

use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::WorldState;
use crate::error::{Code, Error, Result};
use crate::memory::Charge;
use crate::value::{Text, Value, fields};

/// The most bytes of one reason, check or comment.
const MAX_TEXT: usize = 16 << 10;
/// The most bytes of all of them, since each commit of the world stores them again.
const MAX_TOTAL: usize = 256 << 10;
/// What each of them takes beyond its text.
const ITEM_BYTES: usize = 96;
/// Beyond this many, a persona counts as its user. A script can nest personas in any number of ways.
const MAX_AUTHORS: usize = 256;

/// A fork's reason, authors, checks and discussion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Proposal {
    /// The id of its world, which that world's Run, receipts and merge show too.
    pub id: String,
    /// Who proposed it. A world that has only comments has nobody.
    pub by: Option<String>,
    /// The reason, which may be empty.
    pub why: String,
    /// All who have written to its systems, in the order of their first writes.
    pub authors: Vec<String>,
    /// Source texts, each of which must give `true` on the merged state.
    pub checks: Vec<String>,
    /// The host's checks for the world that it merges into.
    pub host_checks: Vec<String>,
    /// Oldest first.
    pub comments: Vec<Comment>,
}

/// One remark in the discussion of a fork.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Comment {
    /// Who made it.
    pub by: String,
    /// When, in seconds since 1970.
    pub time: f64,
    /// What was said.
    pub text: String,
}

impl Proposal {
    fn bytes(&self) -> usize {
        let texts = self.checks.iter().chain([&self.why]).map(String::len);
        let comments = self.comments.iter().map(|it| it.by.len() + it.text.len());
        texts.chain(comments).map(|len| len + ITEM_BYTES).sum()
    }
}

/// The map that scripts see: `#{id, by, why, authors, checks, host_checks, comments}`.
impl From<Proposal> for Value {
    fn from(proposal: Proposal) -> Self {
        let comment = |it: Comment| fields! { "by" => it.by, "text" => it.text, "time" => it.time };
        fields! {
            "id" => proposal.id,
            "by" => proposal.by,
            "why" => proposal.why,
            "authors" => Value::from_iter(proposal.authors),
            "checks" => Value::from_iter(proposal.checks),
            "host_checks" => Value::from_iter(proposal.host_checks),
            "comments" => Value::from_iter(proposal.comments.into_iter().map(comment)),
        }
    }
}

/// What a script gives with a child that it proposes.
pub struct Rationale<'a> {
    pub why: &'a str,
    pub checks: &'a [&'a str],
}

/// A fork's proposal without its id, its authors and the host's checks, which are known elsewhere.
pub(super) struct HeldProposal {
    proposal: Proposal,
    _charge: Charge,
}

/// All who have written to a fork. Most forks have one at most, and share it with their copies.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Authors(Option<Arc<[Text]>>);

impl Authors {
    fn names(&self) -> &[Text] {
        self.0.as_deref().unwrap_or_default()
    }

    fn add(&mut self, name: &Text) {
        let name = match name.split_once('/') {
            Some((user, _)) if self.names().len() >= MAX_AUTHORS => &user.into(),
            _ => name,
        };
        if !self.names().contains(name) {
            self.0 = Some(self.names().iter().chain([name]).cloned().collect());
        }
    }
}

fn require_short(text: &str, what: &str) -> Result<()> {
    if text.len() <= MAX_TEXT {
        return Ok(());
    }
    let message = format!("{what} has more than {} KiB", MAX_TEXT >> 10);
    Err(Error::new(Code::LimitSize, message).with_hint("put the long part in a file of the fork"))
}

impl WorldState {
    /// This fork's proposal, if it has been proposed or commented on.
    pub fn proposal(&self) -> Option<Proposal> {
        Some(Proposal {
            id: self.id.to_string(),
            authors: self.authors.names().iter().map(Text::to_string).collect(),
            ..self.held_proposal()?.clone()
        })
    }

    /// The part of the proposal that a home keeps with the world.
    pub fn held_proposal(&self) -> Option<&Proposal> {
        Some(&self.proposal.as_ref()?.proposal)
    }

    pub fn authors(&self) -> &Authors {
        &self.authors
    }

    /// Gives a fork back what a home has kept of these two.
    pub fn restore_proposal(&mut self, proposal: Option<Proposal>, authors: Authors) {
        self.proposal = proposal.map(hold);
        self.authors = authors;
    }

    /// Makes this fork a proposal of whoever acts in it. If it is one already, the checks are added
    /// to those that it has, and another reason becomes a comment.
    pub fn propose(&mut self, rationale: &Rationale) -> Result<()> {
        let Rationale { why, checks } = *rationale;
        require_short(why, "the reason")?;
        let mut proposal = self.held_proposal().cloned().unwrap_or_default();
        for &check in checks {
            require_short(check, "a check")?;
            if !proposal.checks.iter().any(|known| known == check) {
                proposal.checks.push(check.into());
                require_room(&proposal)?;
            }
        }
        if proposal.by.is_none() {
            proposal.by = Some(self.stamp.by.to_string());
            proposal.why = why.into();
        } else if !why.is_empty() && why != proposal.why {
            proposal.comments.push(self.comment_of(why));
        }
        self.set_proposal(proposal)
    }

    /// Adds to this fork's discussion, as whoever acts in it.
    pub fn comment(&mut self, text: &str) -> Result<()> {
        if text.trim().is_empty() {
            return Err(Error::bad_argument("the comment is empty").with_hint("give it some text"));
        }
        require_short(text, "the comment")?;
        let mut proposal = self.held_proposal().cloned().unwrap_or_default();
        proposal.comments.push(self.comment_of(text));
        self.set_proposal(proposal)
    }

    fn comment_of(&self, text: &str) -> Comment {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Comment {
            by: self.stamp.by.to_string(),
            time: now.as_secs_f64(),
            text: text.into(),
        }
    }

    fn set_proposal(&mut self, proposal: Proposal) -> Result<()> {
        require_room(&proposal)?;
        self.proposal = Some(hold(proposal));
        Ok(())
    }

    /// Counts whoever acts among this fork's authors, at the first write under a stamp.
    #[inline(always)]
    pub(super) fn credit_actor(&mut self) {
        if !self.is_actor_credited {
            self.add_actor_to_authors();
        }
    }

    #[inline(never)]
    fn add_actor_to_authors(&mut self) {
        self.is_actor_credited = true;
        if self.parent.is_some() && !self.simulated {
            self.authors.add(&self.stamp.by);
        }
    }

    /// Says that the writes under this stamp are only bookkeeping, and make nobody an author.
    pub fn credit_nobody(&mut self) {
        self.is_actor_credited = true;
    }

    /// Counts the authors of a `fork` that is merged into this one.
    pub(super) fn credit_authors_of(&mut self, fork: &Self) {
        if self.parent.is_some() {
            for name in fork.authors.names() {
                self.authors.add(name);
            }
        }
    }
}

fn hold(proposal: Proposal) -> Arc<HeldProposal> {
    Arc::new(HeldProposal {
        _charge: Charge::new(proposal.bytes()),
        proposal,
    })
}

fn require_room(proposal: &Proposal) -> Result<()> {
    if proposal.bytes() <= MAX_TOTAL {
        return Ok(());
    }
    let most = MAX_TOTAL >> 10;
    let message = format!("a world's reason, checks and comments would take more than {most} KiB");
    Err(Error::new(Code::LimitSize, message)
        .with_hint("hold a long discussion in its `chat`, and put long checks in a module"))
}
