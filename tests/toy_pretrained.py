"""Tiny text encoders with random weights, saved as the hub would hold them."""

import string

MARKS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
WORDS = ["ask", "in", "the", "film", "is", "fine", "great", "awful", "poor", "weird", "think", "中", "中国"]
_LETTERS = string.ascii_letters + string.digits + ".,'[]"
VOCABULARY = [*MARKS, *WORDS, *_LETTERS, *(f"##{letter}" for letter in _LETTERS)]


def tokenizer():
    import tokenizers

    ids = {piece: id_ for id_, piece in enumerate(VOCABULARY)}
    made = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token="[UNK]"))
    made.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    made.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    made.add_special_tokens(MARKS)
    made.enable_truncation(8)  # as some published ones do
    made.enable_padding(length=8)
    return made


def save_encoder(folder, kind="bert", **sizes):
    """Three layers of width 32, which read 32 pieces at once."""
    import torch
    import transformers

    usual = {"hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 48}
    usual |= {"vocab_size": len(VOCABULARY), "max_position_embeddings": 34, "pad_token_id": 0}
    config = transformers.CONFIG_MAPPING[kind](**usual | {"initializer_range": 0.2} | sizes)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        transformers.MODEL_MAPPING[type(config)](config).save_pretrained(folder)
    tokenizer().save(str(folder / "tokenizer.json"))
    return folder
