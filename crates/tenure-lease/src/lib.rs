//! Tenure's lease.
