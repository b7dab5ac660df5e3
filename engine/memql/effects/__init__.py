"""What the engine does to other systems, under one contract: see `contract` and `ledger`."""
