//! The losses, for one row or one list at a time.

use serde::{Deserialize, Serialize};

/// What boosting minimises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Loss {
    /// The squared error of a number.
    Squared,
    /// The log loss of two classes. The one margin is the log-odds of class 1.
    Logistic,
    /// The log loss of this many classes, with a margin for each.
    Softmax(usize),
    /// The cross-entropy of a list's targets, which are 0 or more, with the softmax of its margins
    /// (ListNet, Cao et al. 2007). A list weighs the sum of its targets.
    Listwise,
}

impl Loss {
    /// The number of margins that a row has.
    pub fn outputs(self) -> usize {
        if let Loss::Softmax(classes) = self { classes } else { 1 }
    }

    /// For each output, the first and second derivative of one row's loss by its margin.
    ///
    /// # Panics
    /// For [`Loss::Listwise`], under which a row has no loss by itself.
    pub fn derivatives(self, margins: Vec<f64>, target: f64) -> Vec<(f64, f64)> {
        let predicted = self.link(margins);
        let of_class = |class: usize| {
            let p = predicted[class];
            (p - f64::from(class as f64 == target), p * (1.0 - p) * self.hessian_factor())
        };
        match self {
            Loss::Squared => vec![(predicted[0] - target, 1.0)],
            Loss::Logistic => vec![of_class(1)],
            Loss::Softmax(classes) => (0..classes).map(of_class).collect(),
            Loss::Listwise => panic!("a listwise loss has derivatives only for a whole list"),
        }
    }

    /// The classes' steps are taken at once, so each is shortened (Friedman 2001).
    pub(super) fn hessian_factor(self) -> f64 {
        match self {
            Loss::Softmax(classes @ 2..) => classes as f64 / (classes - 1) as f64,
            _ => 1.0,
        }
    }

    pub(super) fn link(self, mut margins: Vec<f64>) -> Vec<f64> {
        match self {
            Loss::Squared | Loss::Listwise => return margins,
            Loss::Logistic => margins.insert(0, 0.0),
            Loss::Softmax(_) => {}
        }
        let normaliser = log_sum_exp(margins.iter().copied());
        margins.iter_mut().for_each(|margin| *margin = (*margin - normaliser).exp());
        margins
    }
}

/// The logarithm of the sum of the exponentials, without overflow.
pub(super) fn log_sum_exp(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let top = values.clone().fold(f64::MIN, f64::max);
    top + values.map(|value| (value - top).exp()).sum::<f64>().ln()
}
