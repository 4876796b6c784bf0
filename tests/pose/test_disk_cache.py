import torch

from posable.pose.disk_cache import read_cached, write_cached


def test_no_damaged_byte_goes_unnoticed(tmp_path):
    tensors = {"axes": torch.arange(6.0).view(2, 3), "is_plain": torch.tensor(True), "counts": torch.arange(2)}
    write_cached(path := tmp_path / "measured", tensors)
    torch.testing.assert_close(read_cached(path), tensors)
    sound = path.read_bytes()
    for place, byte in enumerate(sound):
        for rest in (b"", *(bytes([byte ^ bit]) + sound[place + 1 :] for bit in (1, 2, 0x80))):
            path.write_bytes(sound[:place] + rest)
            assert read_cached(path) == {}
