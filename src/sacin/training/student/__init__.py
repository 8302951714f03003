"""Making the student: rank what the encoder uses, plan what to keep, prune, and distil."""
