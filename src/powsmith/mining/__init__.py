"""Pool and solo mining.

    settings -> sources (stratum/, solo/) -> failover -> dispatch -> the engine
                   ^                                        |
                   +---------------- shares ----------------+

A `Source` talks to one server and offers `Work`. `failover` keeps the sources connected and picks whose
work counts, `dispatch` cuts that work into searches, and `ledger` sees that none is cut twice.
"""
