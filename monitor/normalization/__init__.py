"""Stage 2: deduplicates and validates samples, and computes shares, ratios and Duval centroids."""
