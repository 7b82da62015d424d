import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from distrep import DenseSift, InputError


def texture(seed, height, width):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(height, width)), 1.5)
    return (128 + 100 * noise / np.abs(noise).max()).astype(np.uint8)


def naive_descriptor(picture, x, y, size):
    """One descriptor centred on (x, y), from every pixel's vote for every bin."""
    padded = np.pad(picture.astype(np.float64), 1, mode="edge")
    smooth = ndimage.gaussian_filter(padded, size / 6, mode="nearest", truncate=3)
    dy, dx = (gradient[1:-1, 1:-1] for gradient in np.gradient(smooth))
    apart = np.abs((np.arctan2(dy, dx) / (np.pi / 4))[..., np.newaxis] % 8 - np.arange(8))
    votes = np.hypot(dx, dy)[..., np.newaxis] * (1 - np.minimum(apart, 8 - apart)).clip(0)

    def triangles(centre, length):
        bins = centre + size * (np.arange(4)[:, np.newaxis] - 1.5)
        return (1 - np.abs(np.arange(length) + 0.5 - bins) / size).clip(0)

    rows, columns = triangles(y, picture.shape[0]), triangles(x, picture.shape[1])
    histogram = np.einsum("iy,jx,yxo->ijo", rows, columns, votes, optimize=True).ravel()
    clipped = np.minimum(histogram / np.linalg.norm(histogram), 0.2)
    return np.minimum(512 * np.sqrt(clipped / clipped.sum()), 255)


@settings(max_examples=25)
@given(
    seed=st.integers(0, 100),
    height=st.integers(28, 45),
    width=st.integers(28, 45),
    step=st.integers(5, 11),
    size=st.integers(2, 7),
)
def test_it_follows_the_formula(seed, height, width, step, size):
    picture = texture(seed, height, width)
    values, positions = DenseSift(step=step, bin_sizes=(size,))(picture)
    assert len(values) == ((height - 4 * size) // step + 1) * ((width - 4 * size) // step + 1)
    expected = [naive_descriptor(picture, x, y, size) for x, y in positions]
    assert np.abs(values - np.array(expected)).max() < 1.5


def test_scales_come_one_after_another():
    picture = texture(0, 64, 80)
    both = DenseSift(bin_sizes=(4, 6))(picture).values
    apart = [DenseSift(bin_sizes=(size,))(picture).values for size in (4, 6)]
    assert np.array_equal(both, np.concatenate(apart))


def test_a_picture_gives_the_same_however_its_pixels_are_typed():
    picture = texture(0, 40, 48)
    expected = DenseSift()(picture).values.astype(int)
    forms = (
        picture / 255,
        picture.astype("f4"),
        picture.astype("u2") * 257,
        np.asfortranarray(picture),
    )
    for form in forms:
        assert np.abs(DenseSift()(form).values - expected).max() <= 1


def test_flat_patches_are_zeros_and_tiny_pictures_have_none():
    assert not DenseSift()(np.full((40, 40), 77, np.uint8)).values.any()
    values, positions = DenseSift()(texture(0, 15, 200))
    assert (values.shape, positions.shape) == ((0, 128), (0, 2))


def test_colour_sift_of_a_grey_picture_is_its_sift_and_no_colour():
    picture = texture(0, 40, 48)
    values = DenseSift(colour=True)(np.dstack([picture] * 3)).values.astype(int)
    assert np.abs(values[:, :128] - DenseSift()(picture).values).max() <= 1
    assert not values[:, 128:].any()


@pytest.mark.parametrize(
    "picture", [np.zeros((40, 40, 3)), np.zeros(40), np.full((40, 40), np.nan)]
)
def test_what_is_not_a_grey_picture_is_refused(picture):
    with pytest.raises(InputError):
        DenseSift()(picture)


def test_a_tagged_descriptor_differs_from_its_mirror_images_only_in_one_tag():
    picture, sift = texture(0, 48, 64), DenseSift(bin_sizes=(4,), tagged=True, facing=True)
    own = sift(picture).values.reshape(5, 7, 132).astype(int)
    mirrored = sift(picture[:, ::-1]).values.reshape(5, 7, 132)[:, ::-1]
    assert np.abs(own - mirrored)[..., :128].max() <= 1
    assert (own[..., 128] + mirrored[..., 128] == 30).all()


def test_tags_hold_the_scale_contrast_and_brightness():
    ramp = np.tile(np.arange(0, 240, 3, dtype=np.uint8), (80, 1))
    values, positions = DenseSift(bin_sizes=(4, 8), tagged=True)(ramp)
    central = values[(positions == 40).all(axis=1), 128:]
    assert central.tolist() == [[0, 0, 60, 60], [0, 60, 60, 60]]
    assert np.array_equal(values[:, :128], DenseSift(bin_sizes=(4, 8))(ramp).values)
    assert DenseSift(tagged=True)(ramp[:9]).values.shape == (0, 132)


def test_floats_that_overshoot_one_are_still_shares_of_white():
    picture = ndimage.gaussian_filter(np.random.default_rng(0).random((40, 40)), 2)
    picture *= 1.03 / picture.max()
    shares, levels = (DenseSift()(picture * scale).values.astype(int) for scale in (1, 255))
    assert levels.any()
    assert np.abs(shares - levels).max() <= 1
