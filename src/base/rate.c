#include "base/rate.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

/* The file is mapped, so each request is in it before it is sent, however the process ends. */
typedef struct BudgetFile {
    uint64_t format;
    Time booted_at; /* by the wall clock; the budget's times count from here */
    Budget budget;
} BudgetFile;

static const uint64_t file_format = UINT64_C(0x7261746531) << 24 | sizeof(BudgetFile);
/* No honest time or count is larger, and sums of such cannot overflow. */
static const int64_t time_max = (int64_t)1 << 54;
static const int64_t count_max = (int64_t)1 << 40;

Rate *rate_new(void) {
    Rate *rate = calloc(1, sizeof *rate);
    if (!rate || !(rate->file = calloc(1, sizeof *rate->file))) {
        free(rate);
        return NULL;
    }
    pthread_mutex_init(&rate->lock, NULL);
    rate->fd = -1;
    return rate;
}

static bool is_within(int64_t number, int64_t bound) {
    return number >= -bound && number <= bound;
}

static bool is_sound_meter(const Meter *meter) {
    bool is_sound = meter->count <= METER_MARKS;
    for (size_t i = 0; is_sound && i < meter->count; i++)
        is_sound = is_within(meter->marks[i].at, time_max) && meter->marks[i].count >= 0 &&
                   meter->marks[i].count <= count_max;
    return is_sound;
}

static bool is_sound_file(const BudgetFile *file) {
    const Budget *budget = &file->budget;
    bool is_sound = file->format == file_format && budget->count <= RATE_WINDOWS_MAX &&
                    is_within(file->booted_at, time_max) && is_within(budget->instances, 10000) &&
                    is_within(budget->allowance.until, time_max) &&
                    is_within(budget->allowance.remaining, count_max);
    for (size_t i = 0; is_sound && i < budget->count; i++) {
        const Account *account = &budget->accounts[i];
        is_sound = is_sound_meter(&account->shared) && is_sound_meter(&account->own) &&
                   is_within(account->own_total, time_max) &&
                   is_within(account->reported, time_max);
    }
    return is_sound;
}

static void shift_meter(Meter *meter, Time by) {
    for (size_t i = 0; i < meter->count; i++)
        meter->marks[i].at += by;
}

/* The clock starts again with the machine. */
static void adopt(BudgetFile *file) {
    Time booted_at = clock_wall() - clock_now();
    if (!is_sound_file(file))
        *file = (BudgetFile){.format = file_format, .booted_at = booted_at};
    Time shift = file->booted_at - booted_at;
    if (is_within(shift, SECOND))
        return;
    for (size_t i = 0; i < file->budget.count; i++) {
        shift_meter(&file->budget.accounts[i].shared, shift);
        shift_meter(&file->budget.accounts[i].own, shift);
    }
    file->budget.allowance.until += shift;
    file->booted_at = booted_at;
}

bool rate_keep_in(Rate *rate, const char *path) {
    if (rate->fd >= 0)
        return true;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    /* Its blocks are set aside now, since a full disk would later be a signal. */
    int error = posix_fallocate(fd, 0, sizeof(BudgetFile));
    BudgetFile *file =
        error ? MAP_FAILED : mmap(NULL, sizeof *file, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (file == MAP_FAILED) {
        error = error ? error : errno;
        close(fd);
        errno = error;
        return false;
    }
    pthread_mutex_lock(&rate->lock);
    flock(fd, LOCK_EX);
    adopt(file);
    free(rate->file);
    rate->file = file;
    rate->fd = fd;
    rate_unlock(rate);
    return true;
}

Budget *rate_lock(Rate *rate) {
    if (!rate)
        return NULL;
    pthread_mutex_lock(&rate->lock);
    if (rate->fd >= 0)
        flock(rate->fd, LOCK_EX);
    return &rate->file->budget;
}

void rate_unlock(Rate *rate) {
    if (!rate)
        return;
    if (rate->fd >= 0)
        flock(rate->fd, LOCK_UN);
    pthread_mutex_unlock(&rate->lock);
}

void rate_set_windows(Rate *rate, const RateWindows *windows) {
    Budget *budget = rate_lock(rate);
    budget_set_windows(budget, windows);
    /* An instance that has left its fleet has the whole limit. */
    if (!rate->sharing.submit)
        budget->instances = 1;
    rate_unlock(rate);
    rate->has_windows = windows->count > 0;
    if (rate->sharing.changed)
        task_post(rate->sharing.changed);
}

void rate_obey(Rate *rate, Allowance allowance, Time now) {
    budget_obey(rate_lock(rate), allowance, now);
    rate->has_news = true;
    rate_unlock(rate);
    if (rate->sharing.changed)
        task_post(rate->sharing.changed);
}
