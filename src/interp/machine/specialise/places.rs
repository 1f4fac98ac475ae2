//! Specialises the instructions that have a place: reads, writes and calls.

use std::num::NonZeroU16;

use super::{Specialiser, register};
use crate::interp::compile::code::{
    CallSite, Op, Operand, Operator, PathStep, PlaceExpr, Reg, RootKind,
};
use crate::interp::machine::instruction::{HostCall, Selector, Selectors, Specialised};
use crate::interp::stdlib::builtins::indexing::MAX_FREE_KEY;
use crate::interp::stdlib::language::Symbol;
use crate::value::{CachedKey, Value};

impl Specialiser<'_> {
    fn path(&self, place: &PlaceExpr) -> Option<Selectors> {
        place.steps.iter().map(|step| self.selector(step)).collect()
    }

    fn selector(&self, step: &PathStep) -> Option<Selector> {
        Some(match self.constant(step.key) {
            None => Selector::Register(register(step.key)?),
            Some(&Value::Int(index)) => Selector::Index(index),
            Some(Value::Text(name)) if step.field && name.as_bytes() == b"len" => {
                Selector::Length(CachedKey::new(name.clone()))
            }
            Some(Value::Text(name)) if name.len() <= MAX_FREE_KEY => {
                Selector::Key(CachedKey::new(name.clone()))
            }
            Some(_) => return None,
        })
    }

    pub(super) fn get(&self, dst: Reg, place: &PlaceExpr) -> Option<Specialised> {
        let root = place.root;
        let path = self.path(place)?;
        let releases_root = place.kind == RootKind::Temporary;
        Some(match &*path {
            &[Selector::Register(index)] if !releases_root => {
                Specialised::GetItem { dst, root, index }
            }
            [Selector::Key(key)] if !releases_root => Specialised::GetField {
                dst,
                root,
                key: key.clone(),
            },
            &[Selector::Register(first), Selector::Register(second)] if !releases_root => {
                Specialised::GetItemOfItem {
                    dst,
                    root,
                    first,
                    second,
                }
            }
            &[Selector::Register(index), Selector::Key(ref key)] if !releases_root => {
                Specialised::GetFieldOfItem {
                    dst,
                    root,
                    index,
                    key: key.clone(),
                }
            }
            &[Selector::Key(ref key), Selector::Register(index)] if !releases_root => {
                Specialised::GetItemOfField {
                    dst,
                    root,
                    index,
                    key: key.clone(),
                }
            }
            _ => Specialised::Get {
                releases_root,
                dst,
                root,
                path,
            },
        })
    }

    pub(super) fn set(
        &self,
        place: &PlaceExpr,
        operator: Option<Operator>,
        src: Operand,
    ) -> Option<Specialised> {
        let root = place.root;
        let path = self
            .path(place)
            .filter(|_| place.kind == RootKind::Variable)?;
        Some(match (&*path, operator) {
            (&[Selector::Register(index)], None) => Specialised::SetItem { root, index, src },
            _ => Specialised::Set {
                operator,
                root,
                src,
                path,
            },
        })
    }

    pub(super) fn call(&self, pc: u32, dst: Reg, index: u32) -> Option<Specialised> {
        let site = self.code.sites.get(index as usize)?;
        let link = &self.links[index as usize];
        let window = site.window;
        let local = self
            .locals
            .and_then(|locals| locals.get(&link.key(site.count as usize)));
        if !site.method
            && site.path.is_empty()
            && let Some(&ordinal) = local
        {
            let first = site.place.as_ref().map(PlaceExpr::root_operand);
            return Some(Specialised::CallLocal {
                window,
                ordinal,
                first,
                site: index,
                dst,
            });
        }
        if !site.method
            && let Some(call) = host_call(site, link, dst)
        {
            return Some(Specialised::CallHost(call));
        }
        if !site.path.is_empty() {
            return None;
        }
        let Some(place) = &site.place else {
            return Some(Specialised::Call {
                dst,
                site: index,
                path: Box::default(),
            });
        };
        let root = place.root;
        let path = self.path(place)?;
        let name = self.locals.map(|_| link.bit());
        let is_builtin = path.is_empty()
            && link
                .overloads
                .as_ref()
                .is_some_and(|all| all.are_plain_for("array"));
        let is_discarded =
            matches!(self.op(pc + 1), Some(Op::Clear { from, count: 1 }) if from == dst);
        Some(
            match (site.name.as_bytes(), site.count + u32::from(site.method)) {
                (b"call", _) if site.method => Specialised::CallClosure {
                    window,
                    count: site.count,
                    root,
                    path,
                },
                (b"len", 1) if is_builtin => Specialised::Length {
                    name,
                    dst,
                    root,
                    site: index,
                },
                (b"push", 2)
                    if is_builtin
                        && is_discarded
                        && site.method
                        && place.kind == RootKind::Variable =>
                {
                    Specialised::Push {
                        name,
                        dst,
                        root,
                        src: window + 1,
                        site: index,
                    }
                }
                _ => Specialised::Call {
                    dst,
                    site: index,
                    path,
                },
            },
        )
    }
}

fn host_call(site: &CallSite, link: &Symbol, dst: Reg) -> Option<HostCall> {
    let overloads = link
        .overloads
        .as_ref()
        .filter(|overloads| overloads.are_ordinary())?;
    let [(id, function)] = &overloads.host[..] else {
        return None;
    };
    if function.receiver.is_some() || !function.arity.contains(&(site.count as usize)) {
        return None;
    }
    let variable = match &site.place {
        Some(place) => Some(NonZeroU16::new(place.root.try_into().ok()?)?),
        None => None,
    };
    Some(HostCall {
        function: (*id).try_into().ok()?,
        dst: dst.try_into().ok()?,
        first: (site.window + 1).try_into().ok()?,
        variable,
        count: site.count.try_into().ok()?,
        name: link.bit(),
        is_qualified: !site.path.is_empty(),
    })
}
