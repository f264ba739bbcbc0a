//! Arithmetic that training and searching share.

use std::ops::AddAssign;

/// The dot product, accumulated in `f64`. It gives the same bits on every processor.
#[inline(always)]
pub fn dot(left: &[f32], right: &[f32]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        for lane in 0..8 {
            sums[lane] += f64::from(left[lane]) * f64::from(right[lane]);
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(&a, &b)| f64::from(a) * f64::from(b));
    rest.chain(sums).fold(0.0, |total, part| total + part)
}

/// Adds `more` to `totals`, place by place.
#[inline(always)]
pub fn add_each<T: Copy + AddAssign>(totals: &mut [T], more: &[T]) {
    totals.iter_mut().zip(more).for_each(|(total, &more)| *total += more);
}
