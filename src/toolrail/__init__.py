"""toolrail runs a language model's tool calls: checked, in order, and never twice."""
