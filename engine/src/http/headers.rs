//! Reads a request's headers.

use hyper::HeaderMap;

/// Empty if it is absent or not text.
pub(super) fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok()).unwrap_or_default()
}

/// The index of the offer that an `Accept` header prefers. The most specific range gives an offer
/// its quality, and wins a tie; after that the earlier offer does.
pub(super) fn preferred(accept: &str, offers: &[&str]) -> Option<usize> {
    let rank = |offer: &str| {
        let ranges = accept.split(',').filter_map(|range| {
            let mut parts = range.split(';').map(str::trim);
            let name = parts.next()?;
            let quality =
                parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok()).unwrap_or(1.0);
            let specificity = match name.strip_suffix('*') {
                None => name.eq_ignore_ascii_case(offer).then_some(2)?,
                Some("" | "*/") => 0,
                Some(family) => offer.starts_with(family).then_some(1)?,
            };
            Some((specificity, (quality * 1000.0) as u32))
        });
        ranges
            .max()
            .filter(|&(_, quality)| quality > 0)
            .map(|(specificity, quality)| (quality, specificity))
    };
    let ranked =
        offers.iter().enumerate().rev().filter_map(|(index, offer)| Some((rank(offer)?, index)));
    ranked.max_by_key(|&(rank, _)| rank).map(|(_, index)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quality_then_specificity_then_order_decide() {
        for (accept, form) in [
            ("*/*", Some(0)),
            ("application/json, */*", Some(2)),
            ("text/*;q=0.5, application/json;q=0.4", Some(0)),
            ("text/plain;q=0, text/*", Some(1)),
            ("image/png", None),
        ] {
            let offers = ["text/plain", "text/csv", "application/json"];
            assert_eq!(preferred(accept, &offers), form, "{accept}");
        }
    }
}
