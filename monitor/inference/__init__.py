"""Stage 3: classifies gas with the published methods and the trained model."""
