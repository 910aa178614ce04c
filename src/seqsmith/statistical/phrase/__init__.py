"""Phrase-based translation over word ids: tables, the decoder and its tuning."""
