//! Benchmarks and fault runs that back Agora's claims.

pub mod measure;
pub mod relay;
pub mod router;
