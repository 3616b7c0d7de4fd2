//! The relay's routes, over real sockets and a real database, with a clock that the tests move.

mod chores;
mod client;
mod comparing;
mod erasure;
mod fixture;
mod flags;
mod ingest;
mod limits;
mod link;
mod mirror;
mod node;
mod openapi;
mod pages;
mod peers;
mod protection;
mod protocol;
mod reach;
mod retention;
mod ring;
mod selections;
mod shares;
mod status;
mod streams;
mod vault;
