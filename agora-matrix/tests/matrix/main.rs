//! A real relay and store against a **stand-in** homeserver, for the faults that Synapse does not
//! produce on demand. What real Synapse does is tried in `evidence/matrix`.

mod accounts;
mod bundles;
mod clock;
mod control;
mod fixture;
mod history;
mod mending;
mod operator;
mod patterns;
mod publishing;
mod receiving;
mod stand_in;
mod upgrade;
