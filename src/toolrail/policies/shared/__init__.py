"""The policies' state in Redis. Settings and wording stay in the modules of the same names."""
