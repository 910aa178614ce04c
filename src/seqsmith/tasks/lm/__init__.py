"""The `lm` task: language models of text, and of sequences of binary frames."""
