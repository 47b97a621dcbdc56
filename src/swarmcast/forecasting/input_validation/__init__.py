"""Detection of faulty inputs at forecast time, and the fallback for each fault."""
