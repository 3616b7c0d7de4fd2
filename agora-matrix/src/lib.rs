//! Agora's replication through Matrix.
