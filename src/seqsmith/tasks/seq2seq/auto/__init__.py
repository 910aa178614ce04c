"""`seq2seq` by whichever of phrase-based systems and a network, or their consensus, is best."""
