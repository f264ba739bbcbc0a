//! Floats as integers that sort in the same order.

/// An integer in the order of `f64::total_cmp`, for `Team::select` or a sorted collection.
pub(crate) fn float_key(value: f64) -> u64 {
    let bits = value.to_bits();
    if value.is_sign_negative() { !bits } else { bits | 1 << 63 }
}

/// The reverse of [`float_key`].
pub(crate) fn key_float(key: u64) -> f64 {
    f64::from_bits(if key >> 63 == 1 { key ^ 1 << 63 } else { !key })
}
