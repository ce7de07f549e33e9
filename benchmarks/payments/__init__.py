"""A payment service in another process, and the crashes and races that try to make it pay twice."""
