"""Webcash mining into a wallet that the reference client can spend.

`tokens`, `protocol` and `contents` are the rules, with no file, socket or clock. `wallet` and `journal` are
the two files, `client` is the server, and `home` ties a wallet to one server. `settle` turns a solution into
a coin, in an order that survives a crash at any point, on secrets that `depths` keeps within reach of
recovery. `miner` keeps the devices searching, and `service` and `upkeep` are the commands.
"""
