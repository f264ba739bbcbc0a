//! How a row becomes a point: a number is one coordinate, and a category one of several indicators.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::table::{ByCategory, Row};

/// The categories with an indicator of their own in each column; `None` for a numeric one.
type Categories = Vec<Option<Vec<String>>>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Categories", into = "Categories")]
pub(super) struct Encoding {
    columns: Vec<Column>,
    width: usize,
}

#[derive(Clone)]
pub(super) struct Column {
    /// Its coordinates. The last of a categorical column stands for all other categories.
    pub span: Range<usize>,
    pub categories: Option<Vec<String>>,
    coordinates: ByCategory<usize>,
}

impl Column {
    /// The indicator that stands for `category`.
    pub fn coordinate(&self, category: &str) -> usize {
        self.coordinates.get(category).unwrap_or(self.span.end - 1)
    }

    /// Each named category with its share in `centre`.
    pub fn shares<'a>(&'a self, centre: &'a [f64]) -> impl Iterator<Item = (&'a str, f64)> {
        let shares = centre[self.span.clone()].iter().map(|share| share.clamp(0.0, 1.0));
        self.categories.iter().flatten().map(String::as_str).zip(shares)
    }

    /// The named category with the greatest share in `centre`, if there is any.
    pub fn commonest<'a>(&'a self, centre: &'a [f64]) -> &'a str {
        let best = self.shares(centre).reduce(|best, it| if it.1 > best.1 { it } else { best });
        best.filter(|(_, share)| *share > 0.0).map_or("", |(category, _)| category)
    }

    /// Makes `coordinate` the column's only indicator that is set.
    pub fn indicate(&self, point: &mut [f64], coordinate: usize) {
        point[self.span.clone()].fill(0.0);
        point[coordinate] = 1.0;
    }
}

impl From<Categories> for Encoding {
    fn from(all: Categories) -> Self {
        let mut width = 0;
        let column = |categories: Option<Vec<String>>| {
            let start = width;
            width += 1 + categories.as_ref().map_or(0, Vec::len);
            let coordinates = categories.iter().flatten().cloned().zip(start..).collect();
            Column { span: start..width, categories, coordinates }
        };
        Self { columns: all.into_iter().map(column).collect(), width }
    }
}

impl From<Encoding> for Categories {
    fn from(encoding: Encoding) -> Self {
        encoding.columns.into_iter().map(|column| column.categories).collect()
    }
}

impl Encoding {
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The number of coordinates.
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn is_numeric(&self) -> bool {
        self.columns.iter().all(|column| column.categories.is_none())
    }

    /// The row's point, with NaN where a value is missing. Columns that the schema has gained
    /// since are left out.
    #[inline]
    pub fn point(&self, Row { mut numbers, labels, .. }: Row) -> Vec<f64> {
        numbers.truncate(self.columns.len());
        if self.width > numbers.len() {
            let mut point = vec![f64::NAN; self.width];
            self.columns.iter().zip(numbers).for_each(|(it, number)| point[it.span.start] = number);
            numbers = point;
        }
        for (place, label) in labels {
            if let Some(column) = self.columns.get(place) {
                column.indicate(&mut numbers, column.coordinate(&label));
            }
        }
        numbers
    }

    /// A `centre` of an `earlier` model in these coordinates. Columns that it lacks are at `means`.
    pub fn translate(&self, earlier: &Self, centre: &[f64], means: &[f64]) -> Vec<f64> {
        let mut point = means.to_vec();
        for (new, old) in self.columns.iter().zip(&earlier.columns) {
            point[new.span.clone()].fill(0.0);
            point[new.span.end - 1] = centre[old.span.end - 1];
            old.shares(centre).for_each(|(name, share)| point[new.coordinate(name)] += share);
        }
        point
    }
}
