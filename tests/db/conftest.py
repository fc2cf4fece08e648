from tests.support.fixtures import database, database_url, job_table, postgres, redis_server

__all__ = ["database", "database_url", "job_table", "postgres", "redis_server"]
