"""What a run shows of settings, Lightning and Transformers."""
