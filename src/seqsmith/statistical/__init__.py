"""Models made by counting: word aligners, n-gram models and phrase-based translation. No torch here."""
