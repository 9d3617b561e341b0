"""Settings, connections to Kafka and PostgreSQL, and the local stack."""
