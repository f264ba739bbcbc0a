//! Arrays of numbers, and the header that makes a safetensors file of one.

use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::Arc;

use bytemuck::Pod;
use safetensors::{Dtype, SafeTensors};

/// A file's bytes, aligned to 64: a mapping, or a copy that came from another process.
pub(super) type SharedBytes = Arc<dyn Deref<Target = [u8]> + Send + Sync>;

pub(super) fn array_file(name: &str) -> String {
    format!("{name}.safetensors")
}

/// What precedes so many `bytes` of numbers in their file. The format allows trailing spaces, which
/// here put the first number `offset` bytes past a multiple of `alignment`.
pub(super) fn header(
    name: &str,
    dtype: Dtype,
    bytes: usize,
    (alignment, offset): (usize, usize),
) -> Vec<u8> {
    let shape = [bytes * 8 / dtype.bitsize()];
    let tensor = serde_json::json!({ "dtype": dtype, "shape": shape, "data_offsets": [0, bytes] });
    let mut text = serde_json::json!({ name: tensor }).to_string().into_bytes();
    let padding = (offset % alignment + alignment - (text.len() + 8) % alignment) % alignment;
    text.resize(text.len() + padding, b' ');
    [&(text.len() as u64).to_le_bytes(), &text[..]].concat()
}

/// Numbers of one type within a file's bytes.
#[derive(Clone)]
pub(super) struct Tensor {
    pub bytes: SharedBytes,
    pub range: Range<usize>,
    pub dtype: Dtype,
}

impl Tensor {
    /// The one called `name` in a safetensors file.
    pub fn read(bytes: SharedBytes, name: &str) -> Result<Self, String> {
        let (header, all) = SafeTensors::read_metadata(&bytes).map_err(|it| it.to_string())?;
        let info = all.info(name).ok_or("it holds another array")?;
        let (start, end) = info.data_offsets;
        Ok(Self { range: 8 + header + start..8 + header + end, dtype: info.dtype, bytes })
    }

    pub fn len(&self) -> usize {
        self.range.len() / self.width()
    }

    /// `None` if it lacks some of these places.
    pub fn slice(self, numbers: Range<usize>) -> Option<Self> {
        let byte = |place: usize| self.range.start + place * self.width();
        let is_within = numbers.start <= numbers.end && numbers.end <= self.len();
        is_within
            .then(|| byte(numbers.start)..byte(numbers.end))
            .map(|range| Self { range, ..self })
    }

    pub fn width(&self) -> usize {
        self.dtype.bitsize().div_ceil(8)
    }
}

/// A mapped slice of numbers; a whole array is aligned to 64 bytes. Cheap to clone; keeps its file alive.
///
/// Dereferencing is a virtual call, so take the slice once outside a hot loop.
#[derive(Clone)]
pub struct Array<T> {
    bytes: SharedBytes,
    range: Range<usize>,
    element: PhantomData<T>,
}

impl<T: Element> Array<T> {
    pub(super) fn new(Tensor { bytes, range, dtype }: Tensor) -> Result<Self, String> {
        if dtype != T::DTYPE {
            return Err("it holds numbers of another type".into());
        }
        bytemuck::try_cast_slice::<u8, T>(&bytes[range.clone()]).map_err(|it| it.to_string())?;
        Ok(Self { bytes, range, element: PhantomData })
    }
}

impl<T: Element> Deref for Array<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes[self.range.clone()])
    }
}

/// The types of number that an [`Array`] can hold: the fixed-width integers, `f32` and `f64`.
pub trait Element: Pod + sealed::Typed {}

mod sealed {
    pub trait Typed {
        const DTYPE: safetensors::Dtype;
    }
}

macro_rules! elements {
    ($($number:ty => $dtype:ident),*) => {$(
        impl sealed::Typed for $number {
            const DTYPE: Dtype = Dtype::$dtype;
        }
        impl Element for $number {}
    )*};
}
elements!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64, i64 => I64, f32 => F32, f64 => F64);
