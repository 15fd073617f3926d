/* What the pretend driver and the pretend NCCL share. */
#pragma once
#include <stdlib.h>

/* Tests read these counts through ctypes. */
enum { LAUNCHES, COMPILED_LAUNCHES, BYTES_UP, BYTES_DOWN, COPIES_DOWN, WAITS, COLLECTIVE_BYTES, COUNTS };
extern long pretend_counts[COUNTS];

static inline void count(int which, long amount) {
    __atomic_add_fetch(&pretend_counts[which], amount, __ATOMIC_RELAXED);
}

static inline long setting(const char *name, long otherwise) {
    const char *value = getenv(name);
    return value ? atol(value) : otherwise;
}

/* Appends a line to this process's log, $PRETEND_FOLDER/PID.log. */
void note(const char *format, ...);
