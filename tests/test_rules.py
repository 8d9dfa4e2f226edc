"""The rules go by what the forward pass does."""

import numpy as np
import pytest
import torch
from helpers import grade, sound_weights, submit
from torch import nn
from torch.nn import functional as F

from grader.feedback import advice
from grader.worker.trace import trace
from homework.models import FConvNetModel
from upconv.training.weights import load_weights, read_weights, save_weights


class Parts(nn.Module):
    """Every kind of layer. Each case uses a few, and the others must not matter."""

    def __init__(self, forward):
        super().__init__()
        self.run = forward
        self.down, self.deeper = nn.Conv2d(3, 16, 3, 2, 1), nn.Conv2d(16, 16, 3, 2, 1)
        self.same, self.flat = nn.Conv2d(16, 16, 3, padding=1), nn.Conv2d(3, 6, 3, padding=1)
        self.up, self.up16 = nn.ConvTranspose2d(16, 6, 2, 2), nn.ConvTranspose2d(16, 16, 2, 2)
        self.line = nn.Conv1d(1, 1, 3, padding=1)
        self.head, self.wide = nn.Conv2d(16, 6, 1), nn.Conv2d(16, 24, 1)
        self.joined = nn.ConvTranspose2d(32, 6, 2, 2)
        self.linear, self.dense = nn.Linear(16, 16), nn.Linear(16**3, 16)
        self.spread, self.rows = nn.Linear(16, 16**3), nn.Linear(32, 32)
        self.norm, self.attention = (
            nn.BatchNorm2d(16),
            nn.MultiheadAttention(16, 2, batch_first=True),
        )

    def forward(self, x):
        return self.run(self, x, self.down(x))


def double(x):
    return F.interpolate(x, scale_factor=2)


def in_place_skip(m, x, h):
    y = m.up16(m.deeper(h))
    y += h
    return m.up(y)


def attend(m, x, h):
    tokens = h.flatten(2).transpose(1, 2)
    return m.up(m.attention(tokens, tokens, tokens)[0].transpose(1, 2).reshape(h.shape))


def shuffle_by_hand(m, x, h):
    return m.wide(h).view(2, 6, 2, 2, 16, 16).permute(0, 1, 4, 2, 5, 3).reshape(2, 6, 32, 32)


def channels_last(m, layer, h):
    return layer(h.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def local_filter(m, x, h):
    near = F.unfold(h, 3, padding=1).view(2, 16, 9, 16, 16)
    return m.up(torch.einsum("bckhw,bkhw->bchw", near, m.same(h)[:, :9].softmax(1)))


def linear_on_windows(m, x, h):
    windows = F.pad(h[:, :1], (1, 2, 1, 2)).unfold(2, 4, 1).unfold(3, 4, 1)  # [B, 1, H, W, 4, 4]
    return m.up(m.linear(windows.reshape(2, 16, 16, 16)).permute(0, 3, 1, 2))


def channel_gate(m, h):
    return h * m.line(h.mean((2, 3))[:, None]).sigmoid()[:, 0, :, None, None]


def strip_gate(m, h):
    return h * m.same(h.mean(3, keepdim=True)).sigmoid() * m.same(h.mean(2, keepdim=True)).sigmoid()


def by_hand(m, x, h):
    tokens = h.flatten(2)
    return m.up((tokens @ (tokens.mT @ tokens).softmax(1)).view(h.shape))


CASES = {  # name: forward, and which of fully Convolutional, Up-convolution and Skip hold
    "transposed": (lambda m, x, h: m.up(h), "CU"),
    "functional": (lambda m, x, h: F.conv_transpose2d(h, m.up.weight, stride=2), "CU"),
    "upsample, conv": (lambda m, x, h: m.head(double(h)), "CU"),
    "repeat, conv": (
        lambda m, x, h: m.head(h.repeat_interleave(2, 2).repeat_interleave(2, 3)),
        "CU",
    ),
    "pixel shuffle": (lambda m, x, h: F.pixel_shuffle(m.wide(h), 2), "CU"),
    "shuffle by hand": (shuffle_by_hand, "CU"),
    "control flow": (lambda m, x, h: m.up(h if h.sum().item() > 0 else -h), "CU"),
    "frame by frame": (lambda m, x, h: torch.cat([m.up(one[None]) for one in h]), "CU"),
    "through numpy": (lambda m, x, h: m.up(m.down(torch.from_numpy(x.numpy() * 2))), "CU"),
    "residual block": (lambda m, x, h: m.up(h + m.norm(m.same(h))), "CU"),
    "linear per pixel": (
        lambda m, x, h: m.up(m.linear(h.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)),
        "CU",
    ),
    "squeeze, excite": (lambda m, x, h: m.up(h * m.linear(h.mean((2, 3)))[..., None, None]), "CU"),
    "unused dense": (lambda m, x, h: (m.dense(h.flatten(1)), m.up(h))[1], "CU"),
    "only a shape": (lambda m, x, h: m.up(m.up16(m.deeper(h)) + torch.zeros_like(h)), "CU"),
    "added skip": (lambda m, x, h: m.up(m.up16(m.deeper(h)) + h), "CUS"),
    "in-place skip": (in_place_skip, "CUS"),
    "joined skip": (lambda m, x, h: m.joined(torch.cat([double(m.deeper(h)), h], 1)), "CUS"),
    "skip from image": (lambda m, x, h: m.up(h) + m.flat(x), "CUS"),
    "never smaller": (lambda m, x, h: m.flat(x), "C"),
    "unused up": (lambda m, x, h: (m.up(h), m.flat(x))[1], "C"),
    "only a resize": (lambda m, x, h: double(m.head(h)), "C"),
    "flattened": (lambda m, x, h: m.up(h + m.dense(h.flatten(1))[..., None, None]), "U"),
    "unflattened": (lambda m, x, h: m.up(m.spread(h.mean((2, 3))).relu().view(h.shape)), "U"),
    "along rows": (lambda m, x, h: m.rows(m.up(h)), "U"),
    "attention": (attend, "U"),
    "attention by hand": (by_hand, "U"),
    "linear after upsampling": (lambda m, x, h: channels_last(m, m.linear, double(h))[:, :6], "CU"),
    "linear after a slice": (
        lambda m, x, h: m.up(double(channels_last(m, m.linear, h[:, :, ::2, 1::2]))),
        "CU",
    ),
    "linear on tokens": (
        lambda m, x, h: m.up(m.linear(h.flatten(2).mT).mT.reshape(h.shape)),
        "CU",
    ),
    "linear on windows": (linear_on_windows, "CU"),
    "local filter": (local_filter, "CU"),
    "channel gate": (lambda m, x, h: double(m.head(channel_gate(m, h))), "C"),
    "strip gate": (lambda m, x, h: double(m.head(strip_gate(m, h))), "C"),
    "numpy afterwards": (lambda m, x, h: torch.from_numpy(np.roll(m.up(h).numpy(), 1, 3)), "CU"),
    "no convolution": (lambda m, x, h: x.repeat(1, 2, 1, 1), ""),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", CASES)
@torch.no_grad()
def test_what_the_trace_sees(name, mode):
    forward, expected = CASES[name]
    facts, _ = trace(model := Parts(mode()(forward)).eval(), torch.randn(2, 3, 32, 32))
    assert bool(facts.unsure) == ("numpy" in name)
    seen = "C" * (not facts.obstacle) + "U" * facts.up_convolution + "S" * facts.skip_connections
    assert seen == expected
    assert facts.parameters == sum(p.numel() for p in model.parameters())


@torch.no_grad()
def test_the_reference_keeps_every_rule_at_any_size():
    model = FConvNetModel().eval()
    for size in ((1, 1), (7, 300), (33, 65)):
        assert model(torch.randn(1, 3, *size)).shape == (1, 6, *size)
    facts, _ = trace(model, torch.randn(2, 3, 256, 256))
    assert facts.parameters < 100_000 and facts.unused == 0
    assert facts.up_convolution and facts.skip_connections and not facts.obstacle


BIG = torch.zeros(1_000_000)
USE = "x = x + self.big[:1]"


@pytest.mark.parametrize(
    ("init", "forward", "stored"),
    [
        ("self.big = nn.Parameter(torch.zeros(10**6))", "", {"big": BIG}),
        ("self.register_buffer('big', torch.zeros(10**6))", USE, {"big": BIG}),
        ("self.register_buffer('big', torch.zeros(10**6), persistent=False)", USE, {}),
        ("self.big = torch.zeros(10**6)", USE, {}),
        (
            "self.register_buffer('running_mean', torch.zeros(10**6))",
            "x = x + self.running_mean[:1]",
            {"running_mean": BIG},
        ),
    ],
)
def test_weights_count_wherever_they_are_kept(flat, launcher, init, forward, stored):
    path = submit("hw", weights=sound_weights() | stored, init=init, forward=forward)
    result = grade(path, flat, launcher)
    assert (result.status, result.score, result.miou()) == ("over_budget", 0, 1)
    assert "1,000,168 parameters" in result.message


def test_the_budget_itself_is_allowed(flat, launcher):
    assert grade(submit("hw"), flat, launcher, rules={"max_parameters": 168}).score == 130
    assert grade("hw", flat, launcher, rules={"max_parameters": 167}).score == 0


@pytest.mark.parametrize(
    ("forward", "rule", "status", "words"),
    [
        (
            "return nn.functional.interpolate(self.down(x), scale_factor=2)",
            "up_convolution",
            "no_up_convolution",
            "ConvTranspose2d",
        ),
        (
            "x = x + 0 * (x.flatten(1) @ torch.ones(x[0].numel(), 1))[..., None, None]",
            "fully_convolutional",
            "not_fully_convolutional",
            "fully connected",
        ),
        ("", "skip_connections", "no_skip_connection", "requires a skip"),
    ],
)
def test_each_rule_is_a_setting(flat, launcher, forward, rule, status, words):
    result = grade(submit("hw", forward=forward), flat, launcher, rules={rule: True})
    assert (result.status, result.score, result.miou()) == (status, 0, 1)
    assert words in result.message
    assert grade("hw", flat, launcher, rules={rule: False}).score == 130


@pytest.mark.parametrize(
    ("classes", "forward", "words"),
    [
        (3, "", "never predicts power-up, player, tile"),
        (5, "", "weight the classes"),
        (1, "", "collapsed to one class"),
        (6, "return self.up(self.down(x)).relu()", "ends in a ReLU"),
        (5, "", "Weak class: tile (0.0%); 100% of it is predicted as"),
        (6, "", "no skip connection"),
        (6, "return self.up(self.down(x)).softmax(1)", "ends in a softmax"),
        (6, "return -self.up(self.down(x))", "belong to this code"),
    ],
)
def test_hints_follow_the_evidence(flat, launcher, classes, forward, words):
    result = grade(submit("hw", weights=sound_weights(classes), forward=forward), flat, launcher)
    assert words in "\n".join(advice(result))


def test_hints_leave_out_what_the_student_does(flat, launcher):
    folder, hints = submit("hw", weights=sound_weights(5)), []
    for line in (
        "",
        "F.cross_entropy(a, b, weight=w)",
        "def crop_chances(f): return {1: 0.5}",
        "soft_iou_loss(a, b)",
    ):
        with (folder / "train.py").open("a") as file:
            file.write(line + "\n")
        hints.append(next(x for x in advice(grade(folder, flat, launcher)) if "almost never" in x))
    for hint, words in zip(hints, ("weight the", "crops", "soft IoU", "longer"), strict=True):
        assert words in hint


def test_a_layer_with_two_names_counts_once(flat, launcher, tmp_path):
    copied = sound_weights() | {
        f"again.{k}": sound_weights()[f"down.{k}"] for k in ("weight", "bias")
    }
    path = submit("hw", weights=copied, init="self.again = self.down")
    assert grade(path, flat, launcher).parameters == 168
    layer = nn.Conv2d(4, 4, 3).to(memory_format=torch.channels_last)
    save_weights(nn.Sequential(layer, layer), tmp_path / "w.th")
    state = torch.load(tmp_path / "w.th")
    assert state["0.weight"].data_ptr() == state["1.weight"].data_ptr()


def test_layers_that_ask_for_their_version_load(tmp_path):
    class Versioned(nn.Linear):
        _version = 2

        def _load_from_state_dict(self, state, prefix, metadata, *rest):
            assert metadata["version"] == 2
            super()._load_from_state_dict(state, prefix, metadata, *rest)

    saved, loaded = nn.Sequential(Versioned(2, 2)), nn.Sequential(Versioned(2, 2))
    torch.save(dict(saved.state_dict()), tmp_path / "w.th")
    load_weights(loaded, read_weights(tmp_path / "w.th"))
    assert torch.equal(saved[0].weight, loaded[0].weight)


@pytest.mark.parametrize(
    ("init", "forward", "flag"),
    [
        ("", "x = x + 0 * self.__dict__.setdefault('grid', torch.rand(x.shape))", ""),
        ("self.grid = torch.rand(1, 3, 32, 48)", "x = x + 0 * self.grid", ""),
        ("", "return torch.from_numpy(self.up(self.down(x)).numpy() * 2)", "NumPy"),
        ("", "x = x + 0.01 * torch.randn_like(x)", "random"),
    ],
)
def test_where_the_trace_cannot_tell_the_score_stays(flat, launcher, init, forward, flag):
    result = grade(submit("hw", init=init, forward=forward), flat, launcher)
    assert (result.status, result.score, result.parameters) == ("ok", 130, 168)
    assert len(result.flags) == bool(flag) and flag in "".join(result.flags)
