//! Notices a spreadsheet's rows of totals, which are no examples.

use crate::delimited::Tally;

/// With fewer rows above it, a row may be their sum by chance.
const SURE_ROWS: u64 = 10;
const FEWEST_ROWS: u64 = 3;

/// What a file's rows add up to, and those among them that call themselves totals.
#[derive(Default)]
pub(super) struct Totals {
    rows: u64,
    sums: Vec<f64>,
    labelled: u64,
    first_labelled_line: u64,
    /// The last row's line, if it is the others' total, and whether it was left out for that.
    last: Option<(u64, bool)>,
}

impl Totals {
    /// Counts a row in. Its numbers are to be added to the result, by column.
    #[inline]
    pub fn begin_row(&mut self, width: usize) -> &mut [f64] {
        self.rows += 1;
        self.sums.resize(width, 0.0);
        &mut self.sums
    }

    /// As [`Self::begin_row`], for a row whose numbers are not added.
    #[inline]
    pub fn count_row(&mut self) {
        self.rows += 1;
    }

    pub fn note_label(&mut self, line: u64) {
        self.first_labelled_line = if self.labelled == 0 { line } else { self.first_labelled_line };
        self.labelled += 1;
    }

    /// Whether the last row is to be left out. `numbers` are those that it has, with their columns.
    /// A label that `is_misplaced` stands where no category belongs.
    pub fn leaves_out(
        &mut self,
        line: u64,
        numbers: &[(usize, f64)],
        has_label: bool,
        is_misplaced: bool,
    ) -> bool {
        // A total may be rounded.
        let is_sum = |&&(at, number): &&(usize, f64)| {
            self.sums
                .get(at)
                .is_some_and(|sum| number != 0.0 && (number - sum).abs() <= sum.abs() * 1e-4)
        };
        let sums = numbers.iter().filter(is_sum).count();
        let is_all_sums = sums > 0 && sums == numbers.len() && self.rows >= FEWEST_ROWS;
        let is_left_out = match has_label {
            true => self.rows > 1 && (sums > 0 || is_misplaced && self.labelled == 0),
            false => is_all_sums && sums > 1 && self.rows >= SURE_ROWS,
        };
        let is_suspect = is_all_sums && (sums > 1 || self.rows >= SURE_ROWS)
            || sums > 1 && self.rows >= SURE_ROWS;
        self.last = (is_left_out || is_suspect).then_some((line, is_left_out));
        is_left_out
    }

    pub fn warnings(&self) -> Vec<String> {
        let last = self.last.map(|(line, is_left_out)| match is_left_out {
            true => format!("line {line} is a row of totals, and was left out"),
            false => format!(
                "line {line} holds the sum of the rows above it; if it is a total, remove it"
            ),
        });
        // Many such rows are a category.
        let labelled = (self.labelled > 0 && 4 * self.labelled <= self.rows).then(|| {
            let (count, line) = (self.labelled, self.first_labelled_line);
            format!("{count} of the rows, from line {line} on, are named like totals; if they are, remove them")
        });
        last.into_iter().chain(labelled).collect()
    }
}

impl Tally for Totals {
    fn add(&mut self, later: Self) {
        self.sums.resize(self.sums.len().max(later.sums.len()), 0.0);
        self.sums.iter_mut().zip(later.sums).for_each(|(sum, more)| *sum += more);
        if self.labelled == 0 {
            self.first_labelled_line = later.first_labelled_line;
        }
        self.rows += later.rows;
        self.labelled += later.labelled;
        self.last = later.last;
    }
}
