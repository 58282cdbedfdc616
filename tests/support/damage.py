"""What disks and interrupted copies do to files."""


def zero(path):
    """Zero up to 4 KB in the middle."""
    data = bytearray(path.read_bytes())
    span = slice(len(data) // 2, len(data) // 2 + 4096)
    data[span] = bytes(len(data[span]))
    path.write_bytes(data)


def flip(path):
    """Change one bit of the last byte."""
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def empty(path):
    path.write_bytes(b"")


def remove(path):
    path.unlink()


DAMAGES = [zero, flip, cut, empty, remove]
