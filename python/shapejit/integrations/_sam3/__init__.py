"""What the patches of SAM 3 in transformers and in Meta's package are made of."""
