//! Benchmarks and fault runs that back Agora's claims.
