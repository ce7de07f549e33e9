"""Engine, Session, the chain of policies and the scheduler."""
