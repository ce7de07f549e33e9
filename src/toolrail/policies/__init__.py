"""Built-in policies. Each is loaded when it is first named."""
