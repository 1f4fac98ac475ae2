//! The identity of a world, and its random stream.

use std::fmt;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::{Rng, SeedableRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};
use serde::{Deserialize, Serialize};

use crate::value::{Text, Value};

const ID_BITS: u64 = (1 << 56) - 1;
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

static NEXT_ID: LazyLock<AtomicU64> = LazyLock::new(|| AtomicU64::new(rand::random()));

/// Names one world, in this process and in its home. As text it is short enough to lie inline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id(pub u64);

impl Id {
    /// An id that this process has not given before, and that another is most unlikely to.
    pub fn fresh() -> Self {
        Self::block(1).get(0)
    }

    /// `count` fresh ids.
    pub(super) fn block(count: usize) -> IdBlock {
        IdBlock(NEXT_ID.fetch_add(count as u64, Relaxed))
    }

    /// Makes fresh ids go on from a new random place.
    pub fn start_anew() {
        NEXT_ID.store(rand::random(), Relaxed);
    }

    /// The id that [`Self::text`] wrote.
    pub fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().map(Self)
    }

    pub fn text(self) -> Text {
        Text::hexadecimal(self.0)
    }
}

pub(super) struct IdBlock(u64);

impl IdBlock {
    pub fn get(&self, index: u64) -> Id {
        Id(self.0.wrapping_add(index).wrapping_mul(GOLDEN) & ID_BITS)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text().fmt(f)
    }
}

impl From<Id> for Value {
    fn from(id: Id) -> Self {
        id.text().into()
    }
}

/// SplitMix64's finaliser, over two words.
pub fn mix(a: u64, b: u64) -> u64 {
    let mut x = a.rotate_left(23).wrapping_mul(0xd6e8_feb8_6659_fd93)
        ^ b.wrapping_add(1).wrapping_mul(GOLDEN);
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

/// The fork numbers that lead to a world from its Run or its root, as a hash, and how far the world
/// has counted its own forks and calls. None of that depends on how calls overlap.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct ForkPath {
    hash: u64,
    forks: u64,
    calls: u64,
}

/// Tells a call from all others of its evaluation or its Run.
#[derive(Clone, Copy)]
pub struct CallPosition {
    path: u64,
    number: u64,
}

impl ForkPath {
    pub fn next_fork(&mut self) -> Self {
        self.forks = self.forks.wrapping_add(1);
        self.fork(self.forks)
    }

    #[inline]
    pub fn fork(&self, number: u64) -> Self {
        Self {
            hash: mix(self.hash, number),
            ..Self::default()
        }
    }

    /// The id of the world at this path in the Run `run`.
    pub fn id_in(&self, run: Id) -> Id {
        Id(mix(run.0, self.hash) & ID_BITS)
    }

    pub fn next_call(&mut self) -> CallPosition {
        self.calls = self.calls.wrapping_add(1);
        CallPosition {
            path: self.hash,
            number: self.calls,
        }
    }
}

impl fmt::Display for CallPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{}", self.path, self.number)
    }
}

/// A world's randomness. A fork's depends only on its parent's seed and on how many forks came
/// before it, so no result depends on threads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stream {
    pub rng: Xoshiro256PlusPlus,
    key: u64,
    forks: u64,
    /// It goes wherever the stream goes, but no seed changes it.
    #[serde(default)]
    pub path: ForkPath,
}

/// Two are equal if they give the same draws and seeds.
impl PartialEq for Stream {
    fn eq(&self, other: &Self) -> bool {
        self.rng == other.rng && self.key == other.key && self.forks == other.forks
    }
}

impl Stream {
    pub fn seeded(key: u64) -> Self {
        Self {
            rng: Self::rng_of(key),
            key,
            forks: 0,
            path: ForkPath::default(),
        }
    }

    /// The generator that `seed_from_u64` gives. A filter seeds one for each particle, and
    /// this form can be inlined there.
    #[inline]
    pub fn rng_of(seed: u64) -> Xoshiro256PlusPlus {
        let mut mixer = SplitMix64::seed_from_u64(seed);
        let mut state = [0; 32];
        for word in state.as_chunks_mut().0 {
            *word = mixer.next_u64().to_le_bytes();
        }
        Xoshiro256PlusPlus::from_seed(state)
    }

    /// The seed that a text stands for, the same on every platform.
    pub fn seed_of(start: u64, text: &str) -> u64 {
        text.bytes()
            .fold(mix(start, text.len() as u64), |seed, byte| {
                mix(seed, byte.into())
            })
    }

    /// A number that differs from world to world and for each `count`, and takes nothing from the stream.
    pub fn label(&self, count: u64) -> u64 {
        mix(mix(self.key, self.path.hash), count)
    }

    /// Whether its generator gives only zeros, as no seed makes it. A sampler might never end.
    pub fn is_stuck(&self) -> bool {
        let mut next = self.rng.clone();
        next.next_u64();
        next == self.rng
    }

    /// The seed of the next fork.
    pub fn next_seed(&mut self) -> u64 {
        self.forks = self.forks.wrapping_add(1);
        mix(self.key, self.forks)
    }

    pub fn derive(&mut self) -> Self {
        let seed = self.next_seed();
        self.fork_with_seed(seed)
    }

    /// The stream of the next fork, which has a seed of its own.
    pub fn fork_with_seed(&mut self, seed: u64) -> Self {
        Self {
            path: self.path.next_fork(),
            ..Self::seeded(seed)
        }
    }

    pub fn skip_seeds(&mut self, count: u64) {
        self.forks = self.forks.wrapping_add(count);
    }
}
