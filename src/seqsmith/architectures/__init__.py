"""A file for each family of networks: its encoder, decoder, settings and presets."""
