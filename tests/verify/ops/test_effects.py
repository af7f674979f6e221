"""The lists in `effects`, and the meanings too, on torch's own samples."""

import itertools
import subprocess
import sys
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

import pytest
import torch
from op_checks import Check, copied, run, same_bits, shares, tensors_in
from op_draws import Draw
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode

from fxproof.verify.graphs.forms import mapped
from fxproof.verify.ops import effects
from fxproof.verify.ops.effects import Effect, effect_of
from fxproof.verify.ops.table import MEANINGS, aten, bind

_OTHER_NAMES = """
    conv2d layer_norm group_norm embedding embedding_bag max_pool2d avg_pool2d adaptive_avg_pool2d interpolate nll_loss
    scaled_dot_product_attention softmax log_softmax __getitem__ pad unique vector_norm
"""


def _names(listed):
    return {name.removeprefix("aten::") for name in listed}


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    pytest.importorskip("expecttest")
    names = {getattr(op, "_opname", "") for op in MEANINGS} | _names(effects.PURE_KERNELS) | set(_OTHER_NAMES.split())
    script, saved = Path(__file__).parents[2] / "cases" / "opinfo_calls.py", tmp_path_factory.mktemp("opinfo") / "calls"
    subprocess.run([sys.executable, "-W", "ignore", script, saved, *names], check=True)
    found = [(attrgetter(name)(torch.ops), *rest) for name, *rest in torch.load(saved, weights_only=False)]
    return [(op, bind(op, args, kwargs)) for op, args, kwargs in found] + _more_calls()


def _more_calls():
    """Listed ops that no sample reaches."""
    x, row, k = torch.randn(2, 3, 4), torch.rand(3) + 1, torch.tensor([1, 0])
    written = {
        aten._native_batch_norm_legit_no_training.default: (x, row, row, row, row, 0.1, 1e-5),
        aten._native_batch_norm_legit_functional.default: (x, row, row, row, row, True, 0.1, 1e-5),
        aten._embedding_bag_forward_only.default: (x[0], k, k[1:]),
        aten._unsafe_index.Tensor: (x, [k]),
        aten._unsafe_index_put.default: (x, [k], x),
        aten._adaptive_avg_pool2d.default: (x, [3, 4]),
        aten.upsample_bilinear2d.default: (x[None], [3, 4], False),
        aten.im2col.default: (x, [1, 1], [1, 1], [0, 0], [1, 1]),
        aten.col2im.default: (x, [2, 2], [1, 1], [1, 1], [0, 0], [1, 1]),
        aten.repeat_interleave.Tensor: (k,),
    }
    return [(op, bind(op, args, {})) for op, args in written.items()]


def test_meanings_agree_with_torch_on_its_own_samples(calls):
    compared = {op for op, args in calls if op in MEANINGS and Check(op, args, {}, Draw(0)).compared}
    assert len(compared) > 150


def test_pure_ops_repeat_draw_nothing_write_nothing_and_return_new_storage(calls):
    seen = set()
    for op, args in calls:
        if effect_of(op, args, has_meaning=False) is not Effect.PURE:
            continue
        state, operands = torch.get_rng_state(), mapped(args, copied)
        results, again = tensors_in(run(op, operands)), tensors_in(run(op, mapped(args, copied)))
        assert torch.equal(state, torch.get_rng_state()), op
        assert all(map(same_bits, tensors_in(operands), tensors_in(args))), op
        assert all(map(same_bits, results, again)), op
        for k, result in enumerate(results):
            assert not result.numel() or not any(shares(result, x) for x in (*tensors_in(operands), *results[:k])), op
        seen.add(op._opname)
    assert sorted(_names(effects.PURE_KERNELS) - seen) == []


def _random_calls():
    x = torch.rand(2, 4, 5, 6)
    written = {
        aten.bernoulli.p: (x, 0.5),
        aten.bernoulli.default: (x,),
        aten.empty_like.default: (x,),
        aten.exponential.default: (x,),
        aten.multinomial.default: (x[0, 0], 2),
        aten.native_dropout.default: (x, 0.5, True),
        aten.normal.Tensor_Tensor: (x, x),
        aten.poisson.default: (x,),
        aten.rand_like.default: (x,),
        aten.randint_like.default: (x, 5),
        aten.randint_like.Tensor: (x, torch.tensor(5)),
        aten.randn_like.default: (x,),
        aten.uniform.default: (x,),
    }
    return [(op, bind(op, args, {})) for op, args in written.items()]


def _laid_out(order):
    def copy(x):
        if not torch.is_tensor(x) or x.dim() < 2:
            return x
        return torch.empty_permuted(x.shape, order([*range(x.dim())]), dtype=x.dtype).copy_(x)

    return copy


def _strides(results):
    return [[stride for stride, n in zip(x.stride(), x.shape) if n > 1 and x.numel()] for x in tensors_in(results)]


@pytest.mark.filterwarnings("ignore")
def test_the_fake_kernels_that_are_believed_give_the_real_strides(calls):
    wrong, compared = set(), set()
    orders = (lambda dims: dims[::-1], lambda dims: [0, *dims[2:], 1])
    pure = [(op, args) for op, args in calls if op._schema.name in effects.PURE_KERNELS | effects._ATTENTION]
    for (op, args), order in itertools.product(pure + _random_calls(), orders):
        mode, operands = FakeTensorMode(), mapped(args, _laid_out(order))
        fakes = mapped(operands, lambda x, mode=mode: mode.from_tensor(x) if torch.is_tensor(x) else x)
        with suppress(RuntimeError):  # it refuses this layout, or its sizes depend on data
            real = _strides(run(op, operands))
            with mode, enable_python_dispatcher():
                wrong |= {op._schema.name} if _strides(run(op, fakes)) != real else set()
            compared.add(op)
    assert len(compared) > 40
    assert sorted(wrong - effects.WRONG_FAKE_STRIDES) == []


def test_every_listed_name_is_an_op():
    lists = (effects.PURE_KERNELS, effects._ATTENTION, effects._VIEWS, effects._UNINITIALISED, effects._RANDOM)
    for name in _names(itertools.chain(*lists, effects._ASSERTIONS, effects._UNMARKED_WRITERS, effects.SEE_STORAGE)):
        assert hasattr(aten, name), name


def test_ops_that_only_look_pure_are_not():
    x = torch.randn(2, 3)
    impure = {
        aten.dropout.default: (x, 0.5, True),
        aten.native_batch_norm.default: (x, None, None, x[0], x[1], True, 0.1, 1e-5),
        aten.rrelu_with_noise.default: (x, x),
        aten.positive.default: (x,),
        aten.type_as.default: (x, x),
        aten.empty_like.default: (x,),
        aten._scaled_dot_product_flash_attention_for_cpu.default: (x, x, x, 0.5),
        aten.as_strided_scatter.default: (x, x, [2, 3], [3, 1], 0),
        aten.repeat_interleave.self_int: (x, 1),
    }
    for op, args in impure.items():
        assert effect_of(op, bind(op, args, {}), has_meaning=False) is not Effect.PURE, op
