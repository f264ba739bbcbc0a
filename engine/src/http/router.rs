//! Finds the route for a path.

use crate::api::Endpoint;
use crate::{ApiError, Method};

impl Method {
    pub(crate) fn name(self) -> &'static str {
        ["GET", "POST", "PUT", "DELETE"][self as usize]
    }
}

pub(super) enum Miss {
    NoRoute,
    /// The path is known, with these methods.
    WrongMethod(String),
}

/// The endpoint's index, and the segments that its parameters matched, still encoded.
pub(super) fn find(
    endpoints: &[Endpoint],
    method: &str,
    path: &str,
) -> Result<(usize, Vec<String>), Miss> {
    let method = if method == "HEAD" { "GET" } else { method };
    let mut allowed = Vec::new();
    for (index, endpoint) in endpoints.iter().enumerate() {
        match capture(endpoint.path, path) {
            Some(segments) if endpoint.method.name() == method => return Ok((index, segments)),
            Some(_) => allowed.push(endpoint.method.name()),
            None => {}
        }
    }
    Err(if allowed.is_empty() { Miss::NoRoute } else { Miss::WrongMethod(allowed.join(", ")) })
}

fn capture(pattern: &str, path: &str) -> Option<Vec<String>> {
    // As in Oryx, a `;` starts a segment's own parameters, which are ignored.
    let mut segments = path.split('/').map(|segment| segment.split(';').next().unwrap_or(segment));
    let mut captured = Vec::new();
    for part in pattern.split('/') {
        let segment = segments.next()?;
        if part.ends_with("+}") || part.ends_with("*}") {
            let all =
                std::iter::once(segment).chain(segments).filter(|segment| !segment.is_empty());
            let before = captured.len();
            captured.extend(all.map(String::from));
            return (captured.len() > before || part.ends_with("*}")).then_some(captured);
        }
        match part.starts_with('{') {
            true if !segment.is_empty() => captured.push(segment.to_owned()),
            false if part == segment => {}
            _ => return None,
        }
    }
    matches!((segments.next(), segments.next()), (None | Some(""), None)).then_some(captured)
}

pub(super) fn no_route(path: &str) -> ApiError {
    ApiError::not_found(format_args!("there is no route {path}; /openapi.json lists them"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_match_as_in_oryx() {
        for (pattern, path, expected) in [
            ("/a/{x}", "/a/b%2Fc;v=1/", Some("b%2Fc")),
            ("/a/{x}", "/a/", None),
            ("/a/{x}", "/a/b/c", None),
            ("/a/{x}/{y+}", "/a/b/c/d", Some("b c d")),
            ("/a/{x}/{y+}", "/a/b/", None),
            ("/a/{x}/{y*}", "/a/b/", Some("b")),
            ("/a/{x}/{y*}", "/a/b", None),
        ] {
            assert_eq!(
                capture(pattern, path).map(|it| it.join(" ")).as_deref(),
                expected,
                "{path}"
            );
        }
    }
}
