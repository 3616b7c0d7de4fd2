//! The relay's routes, over real sockets and a real database, with a clock that the tests move.

mod chores;
mod client;
mod erasure;
mod fixture;
mod flags;
mod ingest;
mod limits;
mod mirror;
mod node;
mod openapi;
mod pages;
mod protection;
mod protocol;
mod reach;
mod retention;
mod selections;
mod shares;
mod status;
mod streams;
mod vault;
