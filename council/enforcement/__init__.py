"""Work out what would land, publish the record, and audit landings. No HTTP."""
