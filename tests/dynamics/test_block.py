import math

import torch
import torch.nn.functional as F

from worldmodel.dynamics.block import MASKED, Block, KeyValueCache


def test_banded_attention_equals_masked_dense_attention():
    torch.manual_seed(0)
    block = Block(width=8, heads=2, hidden=8, band=3, code_width=3)
    torch.nn.init.normal_(block.lag_bias)
    inputs = torch.randn(3, 7, 1, 1, 2, 4)  # Queries, keys and values of one slot on seven frames.
    before_start = (torch.arange(7) < torch.arange(3)[:, None])[..., None, None, None]
    blank = (torch.zeros(1, 1, 2, 4),) * 2
    banded, _ = block.banded_attention(*inputs, MASKED * before_start, KeyValueCache(blank, blank))

    lag = torch.arange(7)[:, None] - torch.arange(7)
    bias = block.lag_bias[:, 0, 0, 0].T[:, lag.clamp(0, 2)].masked_fill((lag < 0) | (lag > 2), -math.inf)
    dense = F.scaled_dot_product_attention(*inputs[:, :, 0, 0].transpose(1, 2), bias)
    torch.testing.assert_close(banded[:, 0, 0], dense.transpose(0, 1))
