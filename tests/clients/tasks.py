"""The Celery application that the worker and the tests share."""

from celery import Celery, Task

app = Celery("tasks", backend="rpc://")
app.conf.update(
    worker_prefetch_multiplier=1,
    task_acks_late=True,
    broker_transport_options={"confirm_publish": True},
)


@app.task
def add(left: int, right: int) -> int:
    return left + right


@app.task(bind=True)
def succeed_at_the_third_try(task: Task) -> int:
    if task.request.retries < 2:
        raise task.retry(countdown=0.1)
    return task.request.retries
