"""Reading users' files.

Each format's reader gives a `Graph` (in `graph`) or a `NodeTable` (in `node_tables`), and knows nothing of the other
file. `formats` chooses the readers, and `join` alone matches a table's rows to a graph's nodes.
"""
