"""`seq2seq` by phrase-based translation."""
