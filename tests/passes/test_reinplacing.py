import pytest
import torch
from compiling import compiled, watching


def split_and_joined(x, i):
    x[i] = 5
    return torch.cat(x.split(2, 1), 1)


def written_twice(x, i):
    result = x.index_put((i,), x[:1] * 2)
    x.index_put_((i,), x[:1] * 2)
    return result


@pytest.mark.parametrize("fn", [split_and_joined, written_twice])
def test_a_result_stays_apart_from_an_input_that_inductor_updates_in_place(fn):
    x, i = torch.ones(2, 6), torch.tensor([0])
    with watching() as seen:
        result = compiled(fn, dynamic=False)(x, i)
    assert result.data_ptr() != x.data_ptr()
    assert torch.equal(result, fn(torch.ones(2, 6), i))
    assert any("input's storage" in remark.verdict.reason for audit in seen.audits for remark in audit.skipped)
