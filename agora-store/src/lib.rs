//! Agora's storage ports on SQLite.
