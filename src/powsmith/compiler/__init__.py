"""Trace a function of words into a graph, improve the graph, and render it for a device.

`words`, `message`, `loops` and `scratchpad` are what a hash is written with. `graph` is what that records
and `interpreter` what it means. `passes` rewrite it, `search_loop` runs it over nonces, and `render` spells
both. Nothing here knows any hash.
"""
