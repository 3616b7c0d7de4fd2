"""Qualification of Agora's replication against unmodified Synapse."""
