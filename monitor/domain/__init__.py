"""The types that every stage shares: quantities, samples, transformers and events."""
