//! Agora records: canonical JSON, signing, verification, admission and the relay.
