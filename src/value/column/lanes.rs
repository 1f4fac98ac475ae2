//! Which particles a group stands for, and how the columns of earlier groups map on to them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use super::spares::{LaneItem, Spares};
use super::{Column, ColumnData, Lanewise};
use crate::memory::Charge;
use crate::threads::{BLOCK, Threads, vectorised};
use crate::value::Value;

/// What lockstep saves and costs against single particles, in rough nanoseconds. It is counted and
/// not timed, so that a model leaves lockstep at the same point in every run.
pub mod cost {
    /// One instruction of one particle.
    pub const SCALAR_STEP: i64 = 4;
    /// One instruction of a group.
    pub const GROUP_STEP: i64 = 60;
    /// One lane of a copy, a split or a join.
    pub const MOVE: i64 = 1;
    /// One lane of an operation that has no kernel.
    pub const BOXED: i64 = 12;
    /// Making or copying a small container.
    pub const CONTAINER: i64 = 80;
}

/// The fewest resamplings between two compactions of a lineage.
const MIN_LINKS: usize = 8;

/// The slots of a group, in one generation of its population.
#[derive(Clone)]
pub struct LaneSet(Arc<Members>);

struct Members {
    /// How many resamplings came before. Its allocation tells the lineage that it is still needed.
    generation: Arc<u64>,
    population: usize,
    /// In rising order, unless they are all.
    slots: Option<Vec<u32>>,
    /// The lane of each slot.
    lanes: OnceLock<(Vec<u32>, Charge)>,
    spares: Arc<Spares>,
    _charge: Charge,
}

impl LaneSet {
    fn whole(generation: u64, population: usize, spares: Arc<Spares>) -> Self {
        Self(Arc::new(Members {
            generation: Arc::new(generation),
            population,
            slots: None,
            lanes: OnceLock::new(),
            spares,
            _charge: Charge::new(size_of::<Members>()),
        }))
    }

    /// Other `slots` of the same generation.
    fn sibling(&self, slots: Vec<u32>) -> Self {
        Self(Arc::new(Members {
            generation: self.0.generation.clone(),
            population: self.0.population,
            _charge: Charge::new(size_of::<Members>() + 4 * slots.capacity()),
            slots: Some(slots),
            lanes: OnceLock::new(),
            spares: self.0.spares.clone(),
        }))
    }

    /// Takes the items of a column of these lanes that is being dropped.
    pub(super) fn recycle(&self, items: Vec<f64>) {
        if self.slots().is_none() {
            self.0.spares.keep(items);
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots().map_or(self.0.population, <[u32]>::len)
    }

    /// The slot of each lane, unless the group is the whole population.
    #[inline]
    pub fn slots(&self) -> Option<&[u32]> {
        self.0.slots.as_deref()
    }

    #[inline]
    pub fn slot(&self, lane: usize) -> usize {
        self.slots().map_or(lane, |slots| slots[lane] as usize)
    }

    #[inline]
    fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The lane of each slot, unless the group is the whole population. A slot of another group has
    /// the first lane: only a variable that nothing can reach is ever read for it.
    fn lanes(&self) -> Option<&[u32]> {
        let slots = self.slots()?;
        let (lanes, _) = self.0.lanes.get_or_init(|| {
            let mut lanes = vec![0; self.0.population];
            for (lane, &slot) in (0..).zip(slots) {
                lanes[slot as usize] = lane;
            }
            (lanes, Charge::new(4 * self.0.population))
        });
        Some(lanes)
    }

    /// The lanes that are `chosen`, and the others. There must be some of each.
    pub fn partition(&self, chosen: &[bool]) -> [Self; 2] {
        let count = chosen.iter().filter(|&&chosen| chosen).count();
        // Each slot is written to both lists and kept in one, since a branch would be mispredicted.
        let mut first = vec![0; count + 1];
        let mut second = vec![0; chosen.len() - count + 1];
        let mut in_first = 0;
        for (lane, &is_chosen) in chosen.iter().enumerate() {
            let slot = self.slot(lane) as u32;
            first[in_first] = slot;
            second[lane - in_first] = slot;
            in_first += usize::from(is_chosen);
        }
        [first, second].map(|mut slots| {
            slots.pop();
            self.sibling(slots)
        })
    }
}

/// How the slots of a later generation descend from those of an earlier one.
struct Descent {
    earlier: Weak<u64>,
    later: u64,
    ancestors: Arc<Vec<u32>>,
    _charge: Charge,
}

/// A population's resamplings, as far back as any column needs them.
pub struct Lineage {
    whole: LaneSet,
    /// By their earlier generation.
    descents: BTreeMap<u64, Descent>,
    compact_at: usize,
}

impl Lineage {
    pub fn new(population: usize) -> Self {
        Self {
            whole: LaneSet::whole(0, population, Arc::default()),
            descents: BTreeMap::new(),
            compact_at: MIN_LINKS,
        }
    }

    /// The whole of the present generation.
    pub fn whole(&self) -> &LaneSet {
        &self.whole
    }

    /// A part of the present generation, whose `slots` rise.
    pub fn part(&self, slots: Vec<u32>) -> LaneSet {
        if slots.len() == self.whole.len() {
            return self.whole.clone();
        }
        self.whole.sibling(slots)
    }

    /// Starts a generation in which each slot holds a copy of the particle at its `parents`.
    pub fn resample(&mut self, parents: Arc<Vec<u32>>, threads: &Threads) {
        if self.descents.len() >= self.compact_at {
            self.compact(threads);
        }
        let generation = &self.whole.0.generation;
        let later = **generation + 1;
        let population = parents.len();
        let descent = Descent {
            earlier: Arc::downgrade(generation),
            later,
            _charge: Charge::new(4 * population),
            ancestors: parents,
        };
        self.descents.insert(**generation, descent);
        self.whole = LaneSet::whole(later, population, self.whole.0.spares.clone());
    }

    /// Forgets the generations that no column belongs to.
    fn compact(&mut self, threads: &Threads) {
        let is_needed = |descent: &Descent| descent.earlier.strong_count() > 0;
        let needed = self.descents.iter().filter(|(_, it)| is_needed(it));
        let needed = Vec::from_iter(needed.map(|(&generation, _)| generation));
        for &generation in &needed {
            // Each link is made to lead to the next generation that stays.
            while let Some(next) = self.descents.get(&self.descents[&generation].later)
                && needed
                    .binary_search(&self.descents[&generation].later)
                    .is_err()
            {
                let later = next.later;
                let ancestors =
                    threads.gather(&self.descents[&generation].ancestors, &next.ancestors);
                self.relink(generation, later, ancestors);
            }
        }
        self.descents
            .retain(|generation, _| needed.binary_search(generation).is_ok());
        self.compact_at = MIN_LINKS.max(2 * needed.len());
    }

    fn relink(&mut self, generation: u64, later: u64, ancestors: Vec<u32>) {
        if let Some(descent) = self.descents.get_mut(&generation) {
            descent.later = later;
            descent.ancestors = Arc::new(ancestors);
        }
    }

    /// For each slot, that of its ancestor in `generation`, unless that is the present one. Links on
    /// the way are shortened, so that reading all of a long path takes linear time.
    fn ancestors(&mut self, generation: u64, threads: &Threads, work: &mut i64) -> Option<&[u32]> {
        let present = *self.whole.0.generation;
        let mut way = Vec::new();
        let mut at = generation;
        while let Some(descent) = self.descents.get(&at)
            && descent.later != present
        {
            way.push(at);
            at = descent.later;
        }
        for earlier in way.into_iter().rev() {
            let descent = &self.descents[&earlier];
            let ancestors =
                threads.gather(&descent.ancestors, &self.descents[&descent.later].ancestors);
            *work += cost::MOVE * ancestors.len() as i64;
            self.relink(earlier, present, ancestors);
        }
        Some(&self.descents.get(&generation)?.ancestors)
    }
}

/// What it takes to read and make the columns of one group.
pub struct LaneContext<'a> {
    pub lanes: &'a LaneSet,
    pub lineage: &'a mut Lineage,
    pub threads: &'a Threads,
    /// The work that single particles would not have had, in the units of [`cost`].
    pub overhead: i64,
    /// The work that they would have had, and that the group is spared.
    pub saved: i64,
    /// The rest of the group's work.
    pub elapsed: i64,
}

impl<'a> LaneContext<'a> {
    pub fn new(lanes: &'a LaneSet, lineage: &'a mut Lineage, threads: &'a Threads) -> Self {
        Self {
            lanes,
            lineage,
            threads,
            overhead: 0,
            saved: 0,
            elapsed: 0,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.lanes.len()
    }

    /// Counts `cost` for each lane as overhead.
    #[inline]
    pub fn spend(&mut self, cost: i64) {
        self.overhead += cost * self.len() as i64;
    }

    #[inline]
    pub fn column(&self, data: ColumnData) -> Value {
        Column::new(self.lanes, data).into()
    }

    /// An item for each lane, of no particular value.
    #[inline]
    pub fn buffer<T: LaneItem>(&self) -> Vec<T> {
        T::buffer(self.len(), &self.lanes.0.spares)
    }

    /// An item for each lane, of which `items` gives those of any range of lanes.
    #[inline]
    pub fn build<T: LaneItem, I>(&self, items: impl Fn(Range<usize>) -> I + Sync) -> Vec<T>
    where
        I: Iterator<Item = T>,
    {
        let mut built = self.buffer();
        self.threads.fill(&mut built, items);
        built
    }

    /// `column`, with the group's lanes.
    #[inline]
    pub fn view(&mut self, column: &Column) -> Column {
        if column.0.lanes.is(self.lanes) {
            return column.clone();
        }
        let mut last = column.0.gathered.lock();
        match &*last {
            Some(gathered) if gathered.0.lanes.is(self.lanes) => gathered.clone(),
            _ => last.insert(self.gather(column)).clone(),
        }
    }

    /// Like [`Self::view`], for a column that will not be read again soon.
    pub(super) fn gather(&mut self, column: &Column) -> Column {
        let source = &column.0.lanes;
        if source.is(self.lanes) {
            return column.clone();
        }
        self.spend(if column.is_mixed() {
            cost::BOXED
        } else {
            cost::MOVE
        });
        let threads = self.threads;
        let spares = &self.lanes.0.spares;
        let ancestors = self
            .lineage
            .ancestors(*source.0.generation, threads, &mut self.overhead);
        let mut positions: Option<std::borrow::Cow<[u32]>> = None;
        for map in [self.lanes.slots(), ancestors, source.lanes()]
            .into_iter()
            .flatten()
        {
            positions = Some(match positions {
                None => map.into(),
                Some(positions) => threads.gather(map, &positions).into(),
            });
        }
        match positions {
            Some(positions) => Column::new(
                self.lanes,
                column.data().gather(&positions, spares, threads),
            ),
            None => column.clone(),
        }
    }

    /// What `kernel` gives for each lane's pair of operands. Each case has a loop of its own, which
    /// the compiler can vectorise.
    #[inline(always)]
    pub fn zip<A, B, T>(
        &self,
        a: Lanewise<A>,
        b: Lanewise<B>,
        kernel: impl Fn(A, B) -> T + Sync + Copy,
    ) -> Vec<T>
    where
        A: Copy + Sync,
        B: Copy + Sync,
        T: LaneItem,
    {
        match (a, b) {
            (Lanewise::Each(a), Lanewise::Each(b)) => self.build(|range| {
                let pairs = a[range.clone()].iter().zip(&b[range]);
                pairs.map(move |(&a, &b)| kernel(a, b))
            }),
            (Lanewise::Each(a), Lanewise::Same(b)) => {
                self.build(|range| a[range].iter().map(move |&a| kernel(a, b)))
            }
            (Lanewise::Same(a), Lanewise::Each(b)) => {
                self.build(|range| b[range].iter().map(move |&b| kernel(a, b)))
            }
            (Lanewise::Same(a), Lanewise::Same(b)) => vec![kernel(a, b); self.len()],
        }
    }

    /// Whether `test` holds for each of `numbers`. It goes on past a failure, so that it vectorises.
    #[inline(always)]
    pub fn all(&self, numbers: &[f64], test: impl Fn(f64) -> bool + Sync) -> bool {
        let has_failed = AtomicBool::new(false);
        self.threads.for_each(numbers.chunks(BLOCK), |block| {
            let holds = vectorised(
                #[inline(always)]
                || block.iter().fold(true, |holds, &x| holds & test(x)),
            );
            if !holds {
                has_failed.store(true, Relaxed);
            }
        });
        !has_failed.into_inner()
    }

    /// A flattened value as floats, if each lane's is a number and all are of one type.
    pub fn to_floats(&self, flat: &Value) -> Option<Value> {
        if flat.floats().is_some() {
            return Some(flat.clone());
        }
        Some(match flat.ints()? {
            Lanewise::Same(n) => Value::Float(n as f64),
            Lanewise::Each(items) => self.column(ColumnData::Floats(
                items.iter().map(|&n| n as f64).collect(),
            )),
        })
    }
}
