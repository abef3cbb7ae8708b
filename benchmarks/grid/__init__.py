"""Every public call beside its peers, on a sample of all sizes and kinds of input."""
