"""The Celery application and the five-task chain."""
