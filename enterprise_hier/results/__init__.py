"""A posterior and its evidence: the record, its summary and its files."""
