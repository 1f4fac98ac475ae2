//! `kb::`, the knowledge base.

use super::keyed::KeyedStore;
use super::quick;
use crate::effects::Call;
use crate::error::Result;
use crate::runtime::{CapabilityFunction, LaneRole};
use crate::value::Data;
use crate::worlds::systems::KB;

pub fn functions() -> Vec<CapabilityFunction> {
    vec![
        quick(
            "kb::put(key, data)",
            "Stores data under a string key.",
            |cx, args, meter| KeyedStore::Kb.put(cx, args, meter),
        )
        .in_lockstep(LaneRole::Put),
        quick(
            "kb::patch(key, fields)",
            "Sets those fields of a stored map without reading it, so that forks can change \
             different fields. An absent key gets a new map.",
            |cx, args, meter| KeyedStore::Kb.patch(cx, args, meter),
        ),
        quick(
            "kb::get(key)",
            "The data under a key, or `()`.",
            |cx, args, meter| KeyedStore::Kb.get(cx, args, meter),
        )
        .in_lockstep(LaneRole::Get),
        quick(
            "kb::has(key)",
            "Whether the key is there.",
            |cx, args, meter| KeyedStore::Kb.has(cx, args, meter),
        )
        .in_lockstep(LaneRole::Has),
        quick(
            "kb::delete(key)",
            "Removes the key, if it is there.",
            |cx, args, meter| KeyedStore::Kb.delete(cx, args, meter),
        ),
        quick(
            "kb::keys(prefix?)",
            "The keys that start with `prefix`, sorted.",
            |cx, args, meter| KeyedStore::Kb.keys(cx, args, meter),
        ),
        quick(
            "kb::scan(prefix?)",
            "A map of the entries whose keys start with `prefix`.",
            |cx, args, meter| KeyedStore::Kb.scan(cx, args, meter),
        ),
        quick(
            "kb::find(prefix, fields)",
            "The keys under `prefix` whose maps have those values, sorted: `kb::find(\"user/\", #{team: \"red\"})`.",
            |cx, args, meter| KeyedStore::Kb.find(cx, args, meter),
        ),
        quick(
            "kb::query(query)",
            "The distinct rows of a Datalog query, sorted: `#{find: [\"?k\"], where: [[\"?k\", \"age\", \"?n\"], \
             #{test: [\"?n\", \">\", 3]}]}`. Each field of a stored map is a fact `[key, field, value]`, and an \
             array one for each item. `#{not: clause}` negates. Each of `rules` is `[head, clause, ..]`, and a \
             head or a use of one is `#{rule: \"name\", args: [..]}`.",
            |cx, args, meter| KeyedStore::Kb.query(cx, args, meter),
        ),
        quick(
            "kb::search(text, options?)",
            "`[#{key, score}]` of the values whose strings have any of the words, the best first by BM25. \
             Options: `prefix` and `limit`.",
            |cx, args, meter| KeyedStore::Kb.search(cx, args, meter),
        ),
    ]
}

impl Call {
    /// A value of the selected world's `kb`.
    pub fn kb_get(&self, key: &str) -> Result<Option<Data>> {
        self.read_key(KB, key)
    }

    /// Writes to the selected world's `kb`.
    pub fn kb_put(&self, key: &str, value: impl serde::Serialize) -> Result<()> {
        let _entered = self.memory_pool().enter();
        let value = Data::from_serde(value)?.0;
        self.world().put(KB, &key.into(), value)
    }
}
