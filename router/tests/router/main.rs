//! The client library over real sockets, against real servers whose answers can be spoiled.

mod calls;
mod errors;
mod faulty;
mod inbox;
mod publish;
