"""An edit transducer: it rewrites a word from left to right, choosing each edit from its context."""
