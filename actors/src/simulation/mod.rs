//! Months of the real cores, in seconds.
