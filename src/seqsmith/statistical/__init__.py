"""Count-based models, without PyTorch: word aligners, n-gram models and phrase-based translation."""
