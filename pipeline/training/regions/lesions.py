"""Synthetic lesions, blended into real images so that the surrounding anatomy is real."""

import math
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from figpoint.imaging.arrays import Floats, Mask, Pixels
from training.regions.targets import to_grey
from training.synthesis.randomness import sample_log_uniform

NOISE_OFFSET_RANGE = 256  # pixels


def draw_lesion(
    rng: Generator, patch: Floats, centre: tuple[int, int], radius: float, donor: Pixels
) -> tuple[Floats, Mask]:
    """Return the (height, width, channels) float `patch` with a lesion of `radius` pixels at `centre`, and its mask."""
    xs, ys = np.meshgrid(*(np.arange(patch.shape[1 - axis], dtype=np.float32) - centre[axis] for axis in (0, 1)))
    radial_field = _sample_radial_field(rng, xs, ys, radius)
    if is_infiltrating := radius > 6 and rng.random() < 0.25:
        radial_field = _spread_along_tissue(rng, patch, centre, radial_field, radius)
    mask = radial_field < 1
    if not mask.any():
        return patch, mask
    if not is_infiltrating and rng.random() < 0.35:
        patch = _apply_mass_effect(patch, xs, ys, radial_field, centre)
    surroundings = patch[(radial_field > 0.9) & (radial_field < 1.5) | (radial_field == radial_field.max())]
    colour = sample_colour(rng, surroundings)
    depth = (1 - radial_field) * radius
    if is_infiltrating:
        colour += (patch[mask].mean(axis=0) - colour) * rng.uniform(0, 0.8)
    elif rng.random() < 0.35:
        colour, depth = _clip_to_tissue(rng, patch, centre, depth, colour)
    contrast = colour - np.median(surroundings[:: 1 + len(surroundings) // 64], axis=0)
    if rng.random() < 0.15:  # oedema
        halo = compute_soft_step(
            depth + radius * (0.35 + 0.15 * sample_smooth_noise(rng, mask.shape, radius / 2)), radius / 5
        )
        patch = patch + halo * contrast * rng.uniform(-0.6, 0.3)
    fill = _sample_interior(rng, patch, colour, contrast, depth, radius, donor)
    softness = 0.7 + radius * sample_log_uniform(rng, 0.01, 0.22) * np.exp(
        0.5 * sample_smooth_noise(rng, mask.shape, radius)
    )
    alpha = compute_soft_step(depth, softness) * (1.0 if rng.random() < 0.7 else rng.uniform(0.6, 1))
    _, components = cv2.connectedComponents((depth > 0).view(np.uint8))
    return patch + alpha * (fill - patch), (components == components.flat[depth.argmax()]) & (depth > 0)


def _sample_radial_field(rng: Generator, xs: Floats, ys: Floats, radius: float) -> Floats:
    """Return a field that is 0 at the centre of a bent, lobed ellipse and 1 on its edge."""
    angle, aspect = rng.uniform(0, math.pi), math.exp(min(abs(rng.normal(0, 0.3)), 0.8))
    axial = (xs * math.cos(angle) + ys * math.sin(angle)) / radius
    lateral = (ys * math.cos(angle) - xs * math.sin(angle)) / radius + rng.normal(0, 0.2) * axial**2
    radial_field = cv2.magnitude(axial / min(aspect, 1.35), lateral * aspect)
    roughness = rng.uniform(0.02, 0.2) if rng.random() < 0.75 else rng.uniform(0.2, 0.42)
    lobes = sample_smooth_noise(rng, xs.shape, radius * 0.6) + rng.uniform(0, 0.5) * sample_smooth_noise(
        rng, xs.shape, radius * 0.2
    )
    lobed_field: Floats = radial_field * np.exp(roughness * lobes)
    return lobed_field


def _spread_along_tissue(
    rng: Generator, patch: Floats, centre: tuple[int, int], radial_field: Floats, radius: float
) -> Floats:
    """Distort `radial_field` to extend through tissue similar to that at `centre` and stop at other tissue."""
    smooth = cv2.GaussianBlur(patch.mean(axis=2), (0, 0), 0.8 + radius / 25)
    dissimilarity = np.abs(smooth - smooth[centre[1], centre[0]])
    dissimilarity = (dissimilarity / (dissimilarity[radial_field < 1.4].mean() + 3)).clip(0, 2)
    spread_field: Floats = 0.68 * radial_field + rng.uniform(0.25, 0.5) * cv2.GaussianBlur(
        dissimilarity, (0, 0), 0.5 + radius / 14
    )
    return spread_field


def _apply_mass_effect(patch: Floats, xs: Floats, ys: Floats, radial_field: Floats, centre: tuple[int, int]) -> Floats:
    """Return `patch` with the tissue displaced outwards around the lesion."""
    contraction = 1 - 0.6 * ((1.6 - radial_field) / 0.6).clip(0, 1) ** 2
    displaced = cv2.remap(patch, xs * contraction + centre[0], ys * contraction + centre[1], cv2.INTER_LINEAR)
    return np.atleast_3d(displaced)


def sample_colour(rng: Generator, surroundings: Floats) -> Floats:
    """Return a colour that differs, often slightly, from the (count, channels) pixels `surroundings`."""
    background = np.median(surroundings[:: 1 + len(surroundings) // 64], axis=0)
    clutter = float(np.median(np.abs(surroundings[:: 1 + len(surroundings) // 64] - background)))
    contrast = sample_log_uniform(rng, 12, 110) + rng.uniform(0, 0.9) * clutter
    sign = 1 if rng.random() < np.interp(background.mean(), (35, 90, 160, 225), (1, 0.6, 0.35, 0)) else -1
    tint = rng.normal(0, 0.35 if len(background) > 1 else 0, len(background))
    if len(background) > 1 and rng.random() < 0.25:  # differs in hue only
        tint = rng.normal(0, 0.8, len(background))
        tint = tint - tint.mean() - sign
    colour: Floats = (background + contrast * (sign + tint)).clip(4, 250).astype(np.float32)
    return colour


def _clip_to_tissue(
    rng: Generator, patch: Floats, centre: tuple[int, int], depth: Floats, colour: Floats
) -> tuple[Floats, Floats]:
    """Return the colour and depth of a lesion confined to its tissue, often with the adjacent tissue's colour."""
    smooth = cv2.GaussianBlur(patch.mean(axis=2), (0, 0), 1.2)
    difference = np.abs(smooth - smooth[centre[1], centre[0]])
    barrier = cv2.morphologyEx(
        (difference > rng.uniform(25, 60)).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)
    )
    if not 0.05 < barrier[depth > 0].mean() < 0.55:
        return colour, depth
    if rng.random() < 0.6:
        colour = patch[barrier > 0].mean(axis=0) + rng.normal(0, 10)
    return colour, np.minimum(depth, 2 * cv2.distanceTransform(1 - barrier, cv2.DIST_L2, 3) - 0.5)


def _sample_interior(
    rng: Generator, patch: Floats, colour: Floats, contrast: Floats, depth: Floats, radius: float, donor: Pixels
) -> Floats:
    """Return the texture of a lesion whose `colour` differs by `contrast` from its surroundings."""
    shape = depth.shape
    blurred: Floats = cv2.GaussianBlur(patch, (0, 0), rng.uniform(0.8, 2.5))
    detail: Floats = patch - blurred.reshape(patch.shape)
    magnitudes: Floats = abs(detail[::3, ::3])
    noise_scale = float(np.median(magnitudes)) + 0.5
    fill = colour + detail.clip(-3 * noise_scale, 3 * noise_scale) * rng.uniform(0, 1)
    if rng.random() < 0.2:  # an infiltrate, through which the anatomy still shows
        fill = fill + (patch - detail - (colour - contrast)) * rng.uniform(0.3, 0.9)
    texture = sample_smooth_noise(rng, shape, rng.uniform(1, 3)) * noise_scale * rng.uniform(0.2, 1.5)
    if rng.random() < 0.3:
        texture += _sample_donor_texture(rng, donor, shape) * rng.uniform(0.2, 0.8)
    mottle = sample_smooth_noise(rng, shape, radius * sample_log_uniform(rng, 0.1, 0.8)) * sample_log_uniform(
        rng, 0.04, 0.45
    )
    fill = fill + texture[..., None] + mottle[..., None] * contrast
    if rng.random() < 0.25:  # a necrotic or cystic core
        core = depth - radius * (rng.uniform(0.15, 0.6) + 0.15 * sample_smooth_noise(rng, shape, radius / 3))
        fill = fill + compute_soft_step(core, 1 + radius / 12) * contrast * rng.uniform(-1.8, 0.7)
    if rng.random() < 0.2:  # a capsule
        rim = (
            compute_soft_step(1 + radius * rng.uniform(0.03, 0.2) - depth, 1.0)
            * (1 + 0.4 * sample_smooth_noise(rng, shape, radius))[..., None]
        )
        fill = fill + rim * (rng.choice([-1.0, 1.0]) * rng.uniform(15, 70))
    interior: Floats = fill.astype(np.float32)
    return interior


def _sample_donor_texture(rng: Generator, donor: Pixels, shape: tuple[int, ...]) -> Floats:
    """Return a patch from near the centre of `donor`, minus its mean."""
    x, y = rng.uniform(0.3, 0.7, 2) * donor.shape[1::-1]
    texture = to_grey(cv2.getRectSubPix(donor, (shape[1], shape[0]), (x, y))).astype(np.float32)
    return (texture - texture.mean()).clip(-50, 50)


def compute_soft_step(depth: Floats, softness: Floats | float) -> Floats:
    """Return a soft step from 0 to 1 where `depth` turns positive, with a channel axis."""
    soft_step: Floats = (0.5 + 0.5 * np.tanh(depth / softness))[..., None]
    return soft_step


def sample_smooth_noise(rng: Generator, shape: tuple[int, ...], noise_scale: float) -> Floats:
    """Return smooth noise of unit variance with a correlation length of about `noise_scale` pixels."""
    step = 4 / max(noise_scale, 1)
    transform = np.array([[step, 0, rng.uniform(0, NOISE_OFFSET_RANGE)], [0, step, rng.uniform(0, NOISE_OFFSET_RANGE)]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(
        _get_noise_table(), transform, (shape[1], shape[0]), flags=flags, borderMode=cv2.BORDER_REFLECT
    )


@cache
def _get_noise_table() -> Floats:
    white_noise = np.random.default_rng(0).standard_normal((8 * NOISE_OFFSET_RANGE, 8 * NOISE_OFFSET_RANGE), np.float32)
    smooth = cv2.GaussianBlur(white_noise, (0, 0), 2)
    return smooth / float(smooth.std())
