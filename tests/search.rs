//! Searches over hyperparameters.
