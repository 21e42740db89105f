"""The benchmark: a frozen protocol that trains methods on equal budgets, and measures them."""
