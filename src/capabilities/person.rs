//! `person::`, the one who resumes a Run.

use std::sync::Arc;

use crate::effects::Declaration;
use crate::error::{Code, Error};
use crate::runtime::{Body, CapabilityFunction};

pub fn functions() -> Vec<CapabilityFunction> {
    let mut declaration = Declaration::new(
        "person::ask(question)",
        "Stops the Run until a person has answered, and gives the answer.",
    );
    declaration.is_question = true;
    let unanswered = || Error::new(Code::EffectDenied, "only a person can answer a question");
    let body = Body::External(Arc::new(move |_| {
        Box::pin(async move { Err(unanswered()) })
    }));
    vec![CapabilityFunction::new(declaration.effect("person"), body)]
}
