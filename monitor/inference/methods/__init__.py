"""The published interpretation methods.

Each is a pure function of `ppm`: an array with one row per sample and one column per quantity, NaN where missing.
"""
