//! SQL over Growler tables.
