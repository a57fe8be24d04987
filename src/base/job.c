#include "base/job.h"

static void run(void *owner) {
    Job *job = owner;
    job->work(job->owner);
    task_init(&job->task, job->home, job->done, job->owner);
    task_post(&job->task);
}

void job_start(Job *job, Loop *helper, Action work, Loop *home, Action done, void *owner) {
    *job = (Job){.home = home, .work = work, .done = done, .owner = owner};
    task_init(&job->task, helper, run, job);
    task_post(&job->task);
}
