"""shapejit.nn.HyenaMixer."""

import copy

import pytest
import torch

import shapejit
from shapejit.nn import HyenaMixer


@pytest.mark.parametrize("size", [{"taps": 7}, {"modes": 16}])
def test_it_calls_the_operator_with_its_parameters(device, size):
    layer = HyenaMixer(32, **size, filters=4, featurizer_bias=True, device=device)
    z = torch.randn(1, 40, 96, device=device)
    with torch.no_grad():
        layer.featurizer_bias.normal_()
        filter = layer.taps if "taps" in size else (-layer.log_decay.exp(), layer.residues)
        expected = shapejit.hyena_mixer(z, layer.featurizer, filter, layer.skip, featurizer_bias=layer.featurizer_bias)
        assert torch.equal(copy.deepcopy(layer)(z), expected)
    assert 0.1 < expected.std() < 20
    assert repr(layer) == "HyenaMixer(32, {}={}, filters=4)".format(*size, *size.values())


def test_it_holds_only_the_parameters_that_were_asked_for():
    layer = HyenaMixer(8, modes=2, skip=False, dtype=torch.bfloat16)
    assert {name: (tuple(each.shape), each.dtype) for name, each in layer.state_dict().items()} == {
        "featurizer": ((24, 3), torch.bfloat16),
        "log_decay": ((8, 2), torch.float32),
        "residues": ((8, 2), torch.float32),
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "either taps or modes"),
        ({"taps": 3, "modes": 3}, "either taps or modes"),
        ({"taps": 0}, "taps"),
        ({"taps": 3, "filters": 3}, "a multiple of the 3 filters"),
    ],
)
def test_wrong_sizes_are_refused(options, words):
    with pytest.raises(shapejit.ArgumentError, match=words):
        HyenaMixer(8, **options)
