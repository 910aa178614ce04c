"""Real text around any seq2seq predictor: sentences, letter case, protected spans and confidence."""
