"""What a tool returned: turned into JSON, checked, and shaped for the model."""
