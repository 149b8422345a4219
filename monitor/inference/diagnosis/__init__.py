"""Combines the methods and the model into a verdict, a severity and advice for each sample."""
