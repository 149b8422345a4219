"""The presets."""

import numpy as np

from monitor.inference.models.network import Layout
from monitor.normalization.features import compute_features
from monitor.training.comparison import generate_config_grid
from monitor.training.config import PRESETS


def test_ann_pso_preset_has_171_parameters_and_180_variants():
    (config,) = PRESETS["ann-pso"].configs
    input_count = len(compute_features(np.ones((1, 5)), config.input_vector, config.gas_count))
    assert Layout((input_count, *config.hidden_sizes, 1), config.activations).parameter_count == 171
    assert len({variant for _, variant in generate_config_grid(config)}) == 180
