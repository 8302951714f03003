"""Reading, splitting, checking and profiling labelled text."""
