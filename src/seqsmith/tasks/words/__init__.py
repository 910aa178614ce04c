"""What the tasks that label words or texts share: a lexicon, an encoder, their settings and sizes."""
