//! The `agora` binary, run as its users run it.

mod router;
