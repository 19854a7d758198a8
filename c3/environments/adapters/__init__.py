"""Users' functions and environments behind one interface. This code runs in the workers."""
