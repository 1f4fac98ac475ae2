//! Finds the name that a misspelt one was meant to be.

/// Longer names are not typos, and comparing them would take quadratic time.
const MAX_NAME: usize = 64;

/// The candidate closest to `name`, if it is close enough to be what was meant.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    if name.len() > MAX_NAME {
        return None;
    }
    let lower = name.to_lowercase();
    let allowed = name.len().div_ceil(4);
    let distance = |candidate: &str| {
        let comparable = candidate != name && candidate.len().abs_diff(name.len()) <= allowed;
        let edits = comparable.then(|| strsim::osa_distance(&lower, &candidate.to_lowercase()))?;
        (edits <= allowed && edits < name.len()).then_some(edits)
    };
    (candidates.into_iter())
        .filter_map(|candidate| Some((distance(candidate.as_ref())?, candidate)))
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}

/// A hint that names the [`nearest`] candidate.
pub fn did_you_mean<S: AsRef<str>>(
    name: &str,
    candidates: impl IntoIterator<Item = S>,
) -> Option<String> {
    nearest(name, candidates).map(|meant| format!("did you mean `{}`?", meant.as_ref()))
}
