"""Real text around any seq2seq predictor: sentences, letter case, protected spans and confidence.

In training, `learning` and `habits` make a `profile` of the pairs, and `lessons` derives further pairs.
In predicting, `job` takes each line through these steps:

1. `lines` finds its `spans` and `sentences`, and the branches and access keys of `messages`.
2. `masking` writes each sentence as the model should read it, with the help of `casing` and `names`.
3. The predictor translates the sentences.
4. `restoring` puts the spans and the case back, `placing` tags by alignment, and `confidence` is estimated.
"""
