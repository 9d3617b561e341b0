"""Archives: rows are copied in batches, each is verified, and only then are they all marked.

A batch is CSV as PostgreSQL's COPY writes it: each value is its database's own text, which loses
nothing, and NULL is an empty field with no quotes.
"""
