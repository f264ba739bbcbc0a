//! Notices the query parameters that would have no effect.

use super::{Endpoint, Param, Request};

/// The most faulty parameters that are named; a request may have thousands.
const MOST_NAMED: usize = 3;
const SHOWN_CHARS: usize = 60;

/// What is wrong with each such parameter. One that the route does not declare comes with its name.
type Faults = Vec<(Option<String>, String)>;

pub(crate) fn request_faults(endpoint: &Endpoint, request: &Request) -> Faults {
    let wait = endpoint.shape.is_none().then_some(("wait", Param::Flag));
    let declared = endpoint.params.iter().map(|&(name, kind, _)| (name, kind)).chain(wait);
    parameter_faults(&Vec::from_iter(declared), &request.query)
}

pub(crate) fn parameter_faults(declared: &[(&str, Param)], query: &[(String, String)]) -> Faults {
    let declared = || declared.iter().copied();
    let fault = |(name, value): &(String, String)| {
        let is_boolean = ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(value));
        match declared().find(|(known, _)| known == name) {
            Some((_, Param::Flag)) if !is_boolean => {
                Some((None, format!("the parameter {name} must be true or false")))
            }
            Some(_) => None,
            None => {
                let shown = String::from_iter(name.chars().take(SHOWN_CHARS));
                let advice = advice(&shown, &Vec::from_iter(declared().map(|(name, _)| name)));
                Some((Some(name.clone()), format!("the parameter {shown:?} is unknown; {advice}")))
            }
        }
    };
    query.iter().filter_map(fault).take(MOST_NAMED).collect()
}

fn advice(name: &str, known: &[&str]) -> String {
    // What other services call the length and the start of a page.
    let name = match name.to_lowercase().as_str() {
        "n" | "k" | "top" | "limit" | "count" | "size" | "num" => "howmany".into(),
        "skip" | "start" | "from" | "page" => "offset".into(),
        other => other.to_owned(),
    };
    let distance = |known: &&&str| {
        let likeness = strsim::normalized_damerau_levenshtein(&name, &known.to_lowercase());
        ((1.0 - likeness) * 1000.0) as u32
    };
    match known.iter().min_by_key(distance) {
        None => "this route takes none".into(),
        Some(nearest) => format!("did you mean {nearest}? This route takes {}", known.join(", ")),
    }
}
