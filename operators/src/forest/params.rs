//! The input and the settings of a fit.

/// The most classes that a forest tells apart.
pub const MAX_CLASSES: usize = 4096;

/// One worker's share of the training rows.
pub trait TrainingSet {
    /// How many there are.
    fn count(&self) -> usize;

    /// A number that no other row of any worker has. It decides the row's random draws.
    fn id(&self, row: usize) -> u64;

    /// A finite number, the index of a category, or NaN for a missing value.
    fn value(&self, row: usize, feature: usize) -> f64;

    /// Fills `values` with one feature of the rows from `start` on, which saves a call for each.
    fn values(&self, start: usize, feature: usize, values: &mut [f64]) {
        (start..).zip(values).for_each(|(row, value)| *value = self.value(row, feature));
    }

    /// A finite number or the index of a class.
    fn target(&self, row: usize) -> f64;

    /// How much the row counts: a finite number above 0.
    fn weight(&self, _row: usize) -> f64 {
        1.0
    }

    /// The feature of which this one is a part, as a month is of a date. A forest's node that draws
    /// the part tries the whole too, or else it would split a trend by month.
    fn whole_of(&self, _feature: usize) -> Option<usize> {
        None
    }
}

/// What a feature holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Numbers, which are split at a threshold.
    Numeric,
    /// Indexes of this many categories, which are split into two sets.
    Categorical(usize),
}

/// What the trees predict, and the impurity that their splits reduce.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Objective {
    /// One of this many classes, at most [`MAX_CLASSES`], by Gini impurity.
    Gini(usize),
    /// One of this many classes, at most [`MAX_CLASSES`], by entropy.
    Entropy(usize),
    /// A number, by variance.
    Variance,
}

/// The settings of one fit.
#[derive(Clone, Debug)]
pub struct Params {
    /// What is predicted.
    pub objective: Objective,
    /// The number of trees. Each gets a Poisson bootstrap of the rows and draws features at each
    /// node, except that a single tree uses all rows and all features.
    pub trees: usize,
    /// The most splits on the way from the root to a leaf.
    pub max_depth: usize,
    /// The most bins into which a numeric feature is cut.
    pub max_bins: usize,
    /// Decides every random draw.
    pub seed: u64,
    /// A node of at most this many rows is finished by one worker. This changes only the speed.
    pub subtree_rows: usize,
}

impl Params {
    /// 20 trees of depth 8, on at most 100 bins.
    pub fn new(objective: Objective) -> Self {
        Params { objective, trees: 20, max_depth: 8, max_bins: 100, seed: 0, subtree_rows: 32_768 }
    }

    pub(super) fn features_per_split(&self, features: usize) -> usize {
        match self.objective {
            _ if self.trees == 1 => features,
            // With the customary third, a strong subset split crowds the other features out.
            Objective::Variance => features.div_ceil(2),
            Objective::Gini(_) | Objective::Entropy(_) => (features as f64).sqrt().ceil() as usize,
        }
    }
}
