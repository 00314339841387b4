"""Stratum V1: `messages` and `session` are the protocol, `pool` is its socket."""
