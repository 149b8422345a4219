"""Signal processing: outlier filtering, the filter bank, baselines, gassing episodes and instrument health."""
