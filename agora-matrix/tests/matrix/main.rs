//! A real relay and store against a **stand-in** homeserver, for the faults that Synapse does not
//! produce on demand. What real Synapse does is tried in `evidence/matrix`.

mod clock;
mod control;
mod fixture;
mod history;
mod operator;
mod publishing;
mod receiving;
mod stand_in;
mod upgrade;
