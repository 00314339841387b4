"""Solo mining: `address`, `template` and `getwork` are formats; `rpc` and the nodes do the talking."""
