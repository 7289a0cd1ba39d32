//! SQL text to statements and stream plans (internal).
