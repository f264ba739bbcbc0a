//! Replaces each value of a worker's rows by the code of its bin.

use serde::{Deserialize, Serialize};

use super::TrainingSet;
use super::bins::{Bins, MISSING};
use crate::simd::prefetch_at;
use crate::wire::Wire;

/// Few enough rows to stay in the cache while each of their features is visited.
const BLOCK: usize = 256;

/// Gives `found` the codes of one feature for a block of rows, with the block's first row and the
/// feature. Blocks come in order.
pub(crate) fn encode(
    rows: &dyn TrainingSet,
    bins: &[Bins],
    mut found: impl FnMut(usize, usize, &[u16]),
) {
    let indexes = Vec::from_iter(bins.iter().map(|bins| match bins {
        Bins::Ranges { edges } => Some(EdgeIndex::new(edges)),
        _ => None,
    }));
    let (mut values, mut codes) = ([0.0; BLOCK], [0; BLOCK]);
    for start in (0..rows.count()).step_by(BLOCK) {
        let values = &mut values[..BLOCK.min(rows.count() - start)];
        for (feature, (bins, index)) in bins.iter().zip(&indexes).enumerate() {
            rows.values(start, feature, values);
            let pairs = codes.iter_mut().zip(&*values);
            match index {
                Some(index) => pairs.for_each(|(code, &value)| *code = index.code(value)),
                None => pairs.for_each(|(code, &value)| *code = bins.code(value)),
            }
            found(start, feature, &codes[..values.len()]);
        }
    }
}

/// Finds a number's range without a search, mostly. It cuts the span of the edges into equal
/// buckets, of which few hold more than one edge.
struct EdgeIndex {
    /// With infinity after the last.
    edges: Vec<f64>,
    scale: f64,
    /// How many edges lie before each bucket, and last how many there are.
    starts: Box<[u16; BUCKETS + 1]>,
}

const BUCKETS: usize = 512;

impl EdgeIndex {
    fn new(edges: &[f64]) -> Self {
        let span = edges.last().map_or(0.0, |last| last - edges[0]);
        let (scale, starts) = (BUCKETS as f64 / span, Box::new([0; BUCKETS + 1]));
        let mut index = Self { edges: [edges, &[f64::INFINITY]].concat(), scale, starts };
        for bucket in 0..=BUCKETS {
            let before = edges.partition_point(|&edge| index.bucket(edge) < bucket);
            index.starts[bucket] = before as u16;
        }
        index
    }

    /// It never falls as `value` rises, so its rounding cannot change a code.
    #[inline(always)]
    fn bucket(&self, value: f64) -> usize {
        (((value - self.edges[0]) * self.scale) as u32 as usize).min(BUCKETS - 1)
    }

    /// As [`Bins::code`].
    #[inline(always)]
    fn code(&self, value: f64) -> u16 {
        if value.is_nan() {
            return MISSING;
        }
        let bucket = self.bucket(value);
        let (start, end) = (usize::from(self.starts[bucket]), usize::from(self.starts[bucket + 1]));
        let below = match end - start {
            ..=1 => usize::from(self.edges[start] < value),
            _ => self.edges[start..end].partition_point(|&edge| edge < value),
        };
        (start + below) as u16 + 1
    }
}

/// The integer that holds a code: a byte where that is enough, to halve the memory traffic.
pub(crate) trait Code: Wire + Copy + Default + Into<u16> + Into<usize> {
    fn narrow(code: u16) -> Self;
    fn wrap(codes: Vec<Self>) -> Codes;
    /// `None` if `codes` have the other width.
    fn view(codes: &Codes) -> Option<&[Self]>;
}

/// Codes of either width, so that one dataflow carries both.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Codes {
    Narrow(Vec<u8>),
    Wide(Vec<u16>),
}

impl Code for u8 {
    fn narrow(code: u16) -> u8 {
        code as u8
    }

    fn wrap(codes: Vec<u8>) -> Codes {
        Codes::Narrow(codes)
    }

    fn view(codes: &Codes) -> Option<&[u8]> {
        if let Codes::Narrow(codes) = codes { Some(codes) } else { None }
    }
}

impl Code for u16 {
    fn narrow(code: u16) -> u16 {
        code
    }

    fn wrap(codes: Vec<u16>) -> Codes {
        Codes::Wide(codes)
    }

    fn view(codes: &Codes) -> Option<&[u16]> {
        if let Codes::Wide(codes) = codes { Some(codes) } else { None }
    }
}

/// Rows of codes, one after another. They may be padded.
#[derive(Clone, Copy)]
pub(crate) struct RowCodes<'a, B> {
    pub codes: &'a [B],
    pub stride: usize,
}

impl<'a, B> RowCodes<'a, B> {
    #[inline(always)]
    pub fn row(self, row: u32) -> &'a [B] {
        &self.codes[row as usize * self.stride..][..self.stride]
    }

    /// Asks for both ends of a row.
    #[inline(always)]
    pub fn prefetch(self, row: u32) {
        let start = self.codes.as_ptr().wrapping_add(row as usize * self.stride);
        prefetch_at(start);
        prefetch_at(start.wrapping_add(self.stride - 1));
    }
}

/// One worker's rows as codes, in both layouts.
pub(crate) struct Encoded<B> {
    /// Row after row: a histogram reads several features of scattered rows.
    by_row: Vec<B>,
    stride: usize,
    /// Feature after feature: a split reads one feature of many rows.
    by_feature: Vec<B>,
    pub ids: Vec<u64>,
    pub targets: Vec<f64>,
}

impl<B: Code> Encoded<B> {
    pub fn new(rows: &dyn TrainingSet, bins: &[Bins]) -> Self {
        let (count, width) = (rows.count(), bins.len());
        // Padding keeps a short row within one cache line.
        let stride = if width * size_of::<B>() < 64 { width.next_power_of_two() } else { width };
        let mut by_row = vec![B::default(); count * stride];
        let mut by_feature = vec![B::default(); count * width];
        encode(rows, bins, |start, feature, codes| {
            let column = &mut by_feature[feature * count + start..][..codes.len()];
            column.iter_mut().zip(codes).for_each(|(place, &code)| *place = B::narrow(code));
            let rows = by_row[start * stride..].chunks_exact_mut(stride);
            rows.zip(column).for_each(|(row, code)| row[feature] = *code);
        });
        let ids = (0..count).map(|row| rows.id(row)).collect();
        let targets = (0..count).map(|row| rows.target(row)).collect();
        Encoded { by_row, stride, by_feature, ids, targets }
    }

    pub fn rows(&self) -> RowCodes<'_, B> {
        RowCodes { codes: &self.by_row, stride: self.stride }
    }

    pub fn column(&self, feature: u32) -> &[B] {
        &self.by_feature[feature as usize * self.ids.len()..][..self.ids.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    #[test]
    fn the_index_gives_the_codes_of_a_plain_search() {
        let shapes: [fn(f64) -> f64; 5] = [
            |x| x,
            |x| (20.0 * x).exp(),
            |x| x.clamp(-1.0, 1.0) * f64::MAX,
            |x| x * 1e-320,
            |x| 1e15 + x.round(),
        ];
        for (seed, shape) in (0..).zip(shapes) {
            let mut random = Random::new(seed);
            for count in [0, 1, 2, 99, 3000] {
                let mut edges = Vec::from_iter((0..count).map(|_| shape(random.normal())));
                edges.sort_by(f64::total_cmp);
                edges.dedup();
                let (index, bins) = (EdgeIndex::new(&edges), Bins::Ranges { edges: edges.clone() });
                let near = edges.iter().flat_map(|&edge| [edge.next_down(), edge, edge.next_up()]);
                let drawn = (0..500).map(|_| shape(random.normal()));
                for value in near.chain(drawn).chain([f64::NAN, f64::MIN, 0.0, f64::MAX]) {
                    assert_eq!(index.code(value), bins.code(value), "{value:e}, seed {seed}");
                }
            }
        }
    }
}
