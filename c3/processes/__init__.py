"""Worker processes that can be killed, and threads that callers share fairly. They know nothing of the work."""
