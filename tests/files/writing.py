"""Writing small files for the readers."""

import struct

import pgmdep as pg


def read(folder, files, **options):
    """Write one or two files, given by name as text or bytes, and read them."""
    for name, text in files.items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return pg.read_network(*(folder / name for name in files), **options)


def pairs(net, relation=None):
    """The edges by id: tuples if directed, else sets."""
    table = net.edges if relation is None else net.edges[relation]
    kind = tuple if net.relation(relation).directed else frozenset
    return set(map(kind, zip(table.source, table.target)))


def links(*ends):
    return set(map(frozenset, ends))


def dbf(fields, rows, encoding="cp1252", code_page=0):
    """A dBASE III table. `fields` gives each name's type and width."""
    width = 1 + sum(size for _, size in fields.values())
    data = struct.pack("<4BIHH17xB2x", 3, 99, 1, 1, len(rows), 33 + 32 * len(fields), width, code_page)
    for name, (kind, size) in fields.items():
        data += struct.pack("<11sc4xB15x", name.encode(), kind.encode(), size)
    data += b"\r"
    for row in rows:
        data += b" " + b"".join(
            str(cell).encode(encoding).ljust(size) for cell, (_, size) in zip(row, fields.values())
        )
    return data + b"\x1a"
