from contextlib import closing

import torch
from support import write_pictures

from posable.data.sources import open_source
from posable.training.pictures import read_pictures


def test_mirroring_flips_some_pictures(tmp_path):
    with closing(read_pictures(open_source(write_pictures(tmp_path, 1)), 32, "crop", tmp_path)) as pictures:
        batch = pictures.sampler(mirror=True, device="cpu")(16, torch.Generator().manual_seed(0))
    first, second = batch.unique(dim=0)
    assert torch.equal(first, second.flip(2))
