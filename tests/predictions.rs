//! Scores, probabilities and reasons.
