//! The Router, an ordered and content-blind multicast for agents, with its Registry and client.
