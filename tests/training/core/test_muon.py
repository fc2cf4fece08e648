import pytest

torch = pytest.importorskip("torch")

from training.core.muon import Muon  # noqa: E402


def test_muon_fits_a_convolution():
    torch.manual_seed(0)
    target_layer, layer = torch.nn.Conv2d(4, 16, 3), torch.nn.Conv2d(4, 16, 3)
    inputs = torch.randn(4, 4, 8, 8)
    optimizer = Muon(layer.parameters(), weight_decay=0)
    for group in optimizer.param_groups:
        group["lr"] = 0.01
    losses = []
    for _ in range(120):
        optimizer.zero_grad()
        loss = (layer(inputs) - target_layer(inputs).detach()).square().mean()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < losses[0] / 10
