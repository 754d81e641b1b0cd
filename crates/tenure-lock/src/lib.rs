//! Tenure's lock.
