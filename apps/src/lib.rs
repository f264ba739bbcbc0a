//! The apps.
