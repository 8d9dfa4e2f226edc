import numpy as np
import pytest
import torch
from helpers import INFO, MEAN, STD
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from segmentation_models_pytorch import losses as smp
from sklearn import metrics

from homework import losses as homework
from homework.metrics import class_iou
from labs.losses import Losses
from upconv.data.info import VOID
from upconv.metrics import Confusion
from upconv.training.optim import orthogonalise
from upconv.training.tensors import to_classes, to_input
from upconv.viz.worst import WorstFrames

ALL_LOSSES = [Losses.cross_entropy, Losses.focal, Losses.iou, Losses.dice]


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 6, 66, 255]), st.integers(1, 7))
def test_scores_agree_with_scikit_learn(seed, classes, run):
    rng = np.random.default_rng(seed)
    truth, guess = rng.integers(classes, size=(2, 3, 40), dtype=np.uint8).repeat(run, 2)
    truth[:, 1:][rng.random(truth[:, 1:].shape) < 0.1] = VOID
    confusion = Confusion([str(i) for i in range(classes)])
    for part in zip(truth, guess, strict=True):
        confusion.add(*part)
    pixels = truth[truth != VOID], guess[truth != VOID]
    assert confusion.miou == pytest.approx(metrics.jaccard_score(*pixels, average="macro"))
    ious = class_iou(torch.tensor(confusion.counts).float())
    assert np.allclose(ious, np.nan_to_num(confusion.iou), atol=1e-5)
    assert confusion.mean_dice == pytest.approx(metrics.f1_score(*pixels, average="macro"))
    assert confusion.accuracy == pytest.approx(metrics.accuracy_score(*pixels))


def test_only_a_class_in_neither_is_left_out():
    confusion = Confusion(INFO.classes)
    confusion.add(np.array([0, 0, 1]), np.array([0, 0, 2]))
    assert list(confusion.class_iou().values()) == [1, 0, 0, None, None, None]
    assert confusion.miou == pytest.approx(1 / 3)


@given(arrays(np.float32, (2, 6, 3, 4), elements=st.sampled_from([-np.inf, -1, 0, 0.5, 3])))
def test_arg_max_agrees_with_torch_even_on_ties(logits):
    assert np.array_equal(to_classes(torch.tensor(logits)), torch.tensor(logits).argmax(1))


def test_the_input_is_what_torchvision_would_give():
    from torchvision.transforms.functional import normalize, to_tensor

    image = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype=np.uint8)
    assert torch.equal(to_input(image[None], MEAN, STD)[0], normalize(to_tensor(image), MEAN, STD))
    assert to_input(image[None], MEAN, STD).is_contiguous()


@given(st.integers(0, 10**6))
def test_losses_agree_with_independent_libraries(seed):
    torch.manual_seed(seed)
    logits, labels, weights = (
        3 * torch.randn(2, 4, 9, 9),
        torch.randint(4, (2, 9, 9)),
        torch.rand(4),
    )
    labels[torch.rand(labels.shape) < 0.2] = VOID
    kept, pixels = labels[labels != VOID], logits.permute(0, 2, 3, 1)[labels != VOID]
    chances = pixels.double().softmax(1)
    true_chance = chances[range(len(kept)), kept]
    for ours, theirs in (
        (
            homework.soft_iou_loss(logits, labels),
            smp.JaccardLoss("multiclass", smooth=0)(pixels[..., None], kept[:, None]),
        ),
        (
            Losses(logits, labels).cross_entropy(weights),
            metrics.log_loss(kept, chances, sample_weight=weights[kept]),
        ),
        (
            Losses(logits, labels).focal() / ((1 - true_chance) ** 2).mean(),
            metrics.log_loss(kept, chances, sample_weight=(1 - true_chance) ** 2),
        ),
        (
            Losses(logits, labels).dice(smooth=0),
            smp.DiceLoss("multiclass", smooth=0, ignore_index=VOID)(logits, labels),
        ),
        (
            Losses(logits, labels).iou(smooth=0),
            smp.JaccardLoss("multiclass", smooth=0)(pixels[..., None], kept[:, None]),
        ),
    ):
        assert float(ours) == pytest.approx(float(theirs), rel=1e-4)


@given(st.integers(0, 10**6))
def test_gradients_agree_too(seed):
    torch.manual_seed(seed)
    logits, weights = (4 * torch.randn(2, 4, 9, 9)).requires_grad_(), torch.rand(4)
    labels = torch.randint(4, (2, 9, 9)).masked_fill(torch.rand(2, 9, 9) < 0.2, VOID)
    batch = Losses(logits, labels)
    ours = batch.cross_entropy(weights) + batch.dice(smooth=0)
    theirs = torch.nn.functional.cross_entropy(logits, labels, weights, ignore_index=VOID)
    theirs = theirs + smp.DiceLoss("multiclass", smooth=0, ignore_index=VOID)(logits, labels)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, theirs)))


@pytest.mark.parametrize("loss", ALL_LOSSES)
def test_void_gives_no_gradient_and_no_nan(loss):
    logits, labels = torch.randn(2, 3, 4, 4, requires_grad=True), torch.full((2, 4, 4), VOID)
    (value := loss(Losses(logits, labels))).backward()
    assert value == 0 and not logits.grad.any()
    labels[0] = 1
    loss(Losses(logits, labels)).backward()
    assert logits.grad[0].any() and not logits.grad[1].any()


@pytest.mark.parametrize("shape", [(8, 40), (40, 8)])
def test_orthogonalising_evens_out_singular_values(shape):
    torch.manual_seed(0)
    values = torch.linalg.svdvals(
        orthogonalise(torch.randn(shape) * torch.logspace(0, 1, shape[1]))
    )
    assert values.min() > 0.6 and values.max() < 1.3


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_loss_has_a_gradient_at_certain_pixels(gamma):
    logits = torch.tensor([[[[99.0, 0.3]], [[-99.0, 0.0]]]], requires_grad=True)
    Losses(logits, torch.zeros(1, 1, 2).long(), gamma).focal().backward()
    assert logits.grad.isfinite().all() and logits.grad.any()


def test_the_worst_frames_show_the_weak_class_in_different_levels():
    worst = WorstFrames(("ground", "sky", "rare"), 64, 4)
    for frame in range(64):
        label = np.repeat(np.uint8([0, 1, 2]), (500, 500, 9))
        guess = label.copy()
        guess[:200] = frame < 8  # the most wrong pixels are all in the first level
        guess[1000 : 1000 + (9 if frame in (20, 21, 22, 50) else 5)] = 0
        worst.add(label, guess)
    chosen = worst.choose()
    assert [mistake.frame for mistake in chosen if mistake.class_id == 2][:2] == [20, 50]
    assert len(chosen) == len({mistake.frame // 8 for mistake in chosen}) == 4
