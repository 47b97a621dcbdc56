"""Comparisons of models, optimizers and seeds on identical data and trial budgets."""
