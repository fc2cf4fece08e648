"""Per-pixel functions that render a batch on the training device.

`points` is (batch, count, 2) in the virtual frame, whose origin is the prompt's tip and whose unit is the image's
longer side.
"""

import math

import torch
from torch import Tensor

from figpoint.methods.default.regions.log_polar import CORE_RADIUS, RELATED_SPOT_LEAD, RELATED_SPOT_SIZE
from training.regions.dataset import ARROW_SLOT_COUNT

FAR_DISTANCE = 9.0  # added to the signed distance of a marker that is not drawn


def transform_points(points: Tensor, warp: Tensor, matrix: Tensor, origin: Tensor) -> Tensor:
    """Map `points` to image pixels through a sinusoidal `warp` that fixes the origin, and an affine transform."""
    x, y = points.unbind(-1)
    frequency_x, frequency_y, phase, amplitude = warp[..., None].unbind(2)
    dx, dy = (amplitude * ((frequency_x * x[:, None] + frequency_y * y[:, None] + phase).sin() - phase.sin())).unbind(1)
    x, y, matrix = x + dx, y + dy, matrix[..., None]
    return torch.stack([matrix[:, axis, 0] * x + matrix[:, axis, 1] * y for axis in (0, 1)], -1) + origin[:, None]


def _sample_bilinear(
    buffer: Tensor, offset: Tensor, stride: Tensor | int, size: tuple[Tensor, Tensor], x: Tensor, y: Tensor
) -> Tensor:
    """Interpolate a flattened uint8 image of (width, height) `size` in 0 to 1. Outside it is 0."""
    left, top = x.floor(), y.floor()
    total = torch.zeros_like(x)
    for column, row in ((left, top), (left + 1, top), (left, top + 1), (left + 1, top + 1)):
        inside = (column >= 0) & (column < size[0]) & (row >= 0) & (row < size[1])
        weight = (1 - (x - column).abs()) * (1 - (y - row).abs()) * inside
        total = total + buffer[(offset + (row.long() * size[0] + column.long()) * stride) * inside] * weight
    return total / 255


def sample_masks(buffer: Tensor, mask_table: Tensor, positions: Tensor) -> Tensor:
    """Return (batch, count): each example's mask at `positions`, which are in image pixels."""
    offset, width, height, left, top = mask_table[..., None].unbind(1)
    return _sample_bilinear(buffer, offset, 1, (width, height), positions[..., 0] - left, positions[..., 1] - top)


def sample_images(
    buffer: Tensor, image_table: Tensor, positions: Tensor, levels: Tensor, tone: Tensor, noise: Tensor
) -> Tensor:
    """Return (batch, count, 3) RGB in 0 to 1 from pyramid `levels`, with the `tone` curve and `noise` applied."""
    offset, width, height, channel_count = (
        image_table[..., column].gather(1, levels)[..., None] for column in range(4)
    )
    x, y = ((positions + 0.5) * torch.exp2(-levels.float())[..., None] - 0.5).split(1, -1)
    offset = offset + torch.arange(3, device=buffer.device) * (channel_count == 3)
    colours = _sample_bilinear(buffer, offset, channel_count, (width, height), x, y)
    gamma, gain, bias, desaturation = tone[:, None].split([1, 3, 3, 1], -1)
    colours = colours + (colours.mean(-1, keepdim=True) - colours) * desaturation
    toned: Tensor = (colours + 1e-4).pow(gamma) * gain + bias + noise[..., None]
    return toned.clamp(0, 1)


def draw_markers(
    colours: Tensor, points: Tensor, blur: Tensor, poses: Tensor, is_drawn: Tensor, style: Tensor
) -> Tensor:
    """Draw arrows, and an asterisk of five or six rays at the origin, from their signed distance fields.

    `poses` is (batch, ARROW_SLOT_COUNT, 4). `is_drawn` has a column for each arrow slot and a last for the asterisk.
    """
    length, half_width, shaft_width, shaft_length, notch, border = style[:, :6, None].unbind(1)
    radius, sector = points.norm(dim=-1), torch.where(shaft_length > 3 * length, math.tau / 5, math.tau / 6)
    angle = (torch.atan2(points[..., 0], -points[..., 1]) + sector / 2) % sector - sector / 2
    size = 0.004 + 0.4 * length
    ray_width = torch.where(notch > 0, 0.33 * (size - radius), 0.3 * size * half_width / length)
    distance = torch.maximum(radius * angle.sin().abs() - ray_width, radius - size) + FAR_DISTANCE * ~is_drawn[:, -1:]
    for slot in range(ARROW_SLOT_COUNT):
        tip_x, tip_y, cos, sin = poses[:, slot, :, None].unbind(1)
        dx, dy = points[..., 0] - tip_x, points[..., 1] - tip_y
        behind, lateral = -(dx * cos + dy * sin), (dy * cos - dx * sin).abs()
        flank = (lateral * length - behind * half_width) / torch.hypot(length, half_width)
        head = torch.maximum(flank, behind - length * (1 - notch * (1 - lateral / half_width)))
        shaft = torch.maximum(lateral - shaft_width, torch.maximum(0.5 * length - behind, behind - shaft_length))
        distance = torch.minimum(distance, torch.minimum(head, shaft) + FAR_DISTANCE * ~is_drawn[:, slot, None])
    border_alpha = (0.5 - (distance - border) / blur).clamp(0, 1) * (border > 0)
    colours = colours + (style[:, None, 9:12] - colours) * border_alpha[..., None]
    return colours + (style[:, None, 6:9] - colours) * (0.5 - distance / blur).clamp(0, 1)[..., None]


def draw_related_planes(points: Tensor, poses: Tensor, is_valid: Tensor) -> Tensor:
    """Return (batch, count, 2): `log_polar.draw_related_arrows` for a batch, at any `points`."""
    tips, directions = poses.split(2, -1)
    sizes = RELATED_SPOT_SIZE * (tips.norm(dim=-1, keepdim=True) + CORE_RADIUS)
    planes = []
    for centres in (tips, tips + RELATED_SPOT_LEAD * sizes * directions):
        squared_distances = (points[:, None] - centres[:, :, None]).square().sum(-1)
        planes.append(((1 - squared_distances / (2 * sizes) ** 2) * is_valid[..., None]).amax(1).clamp_min(0))
    return torch.stack(planes, -1)
