"""From text to tokens and back: tokenizers, vocabularies and truecasing."""
