"""Request bodies: JSON, NDJSON, msgpack, blocks and tables.

Start with `decoder`, which picks a reader by the content type and gives `rows.Rows`. `json_scanner`
and `plain_csv` are fast readers for usual bodies. They give up on anything unusual, and leave it to
`records` or to the reader of files. `encoder` goes the other way, for the commands that send files.
"""
