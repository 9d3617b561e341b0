"""The PostgreSQL read side: migrations, the projector and the read queries."""
