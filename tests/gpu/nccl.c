/* A pretend NCCL. Ranks really exchange their buffers, through files in $PRETEND_FOLDER, and log each call.
 *
 * $PRETEND_NCCL_FAILS makes every call fail. While the file `stall` exists, a call on floats removes it and
 * never returns.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "pretend.h"

enum { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_USAGE = 5 };
enum { INT64 = 4, FLOAT16 = 6, FLOAT32 = 7, FLOAT64 = 8, BFLOAT16 = 9 };
static const int WIDTHS[] = {[INT64] = 8, [FLOAT16] = 2, [FLOAT32] = 4, [FLOAT64] = 8, [BFLOAT16] = 2};

typedef struct { char text[128]; } Id;
typedef struct { Id id; int ranks, rank; long calls; } Communicator;

int ncclGetUniqueId(Id *id) {
    static int made;
    *id = (Id){0};
    sprintf(id->text, "%d-%d", getpid(), made++);
    return SUCCESS;
}

int ncclCommInitRank(Communicator **made, int ranks, Id id, int rank) {
    note("rank %d of %d", rank, ranks);
    *made = malloc(sizeof **made);
    **made = (Communicator){id, ranks, rank};
    return SUCCESS;
}

const char *ncclGetErrorString(int error) {
    return error == SYSTEM_ERROR ? "unhandled system error" : "the ranks made different calls";
}

static char *path_of(char *path, Communicator *group, long call, int rank) {
    sprintf(path, "%s/%s.%ld.%d", getenv("PRETEND_FOLDER"), group->id.text, call, rank);
    return path;
}

/* Puts every rank's buffer into `all`, in order. */
static int exchange(Communicator *group, const char *name, const void *own, size_t values, int type, char *all) {
    char path[4096], draft[4200], call[64] = {0}, theirs[64];
    size_t size = values * WIDTHS[type];
    if (setting("PRETEND_NCCL_FAILS", 0)) return SYSTEM_ERROR;
    sprintf(path, "%s/stall", getenv("PRETEND_FOLDER"));
    if (type == FLOAT32 && !unlink(path))
        for (;;) pause();
    snprintf(call, sizeof call, "%s %zu of type %d", name, values, type);
    note("call %s", call);
    count(COLLECTIVE_BYTES, size);

    sprintf(draft, "%s.draft", path_of(path, group, group->calls, group->rank));
    FILE *file = fopen(draft, "w");
    fwrite(call, sizeof call, 1, file);
    fwrite(own, 1, size, file);
    fclose(file);
    rename(draft, path);
    for (int rank = 0; rank < group->ranks; rank++) {
        while (!(file = fopen(path_of(path, group, group->calls, rank), "r"))) usleep(500);
        int same = fread(theirs, sizeof theirs, 1, file) && !strcmp(call, theirs);
        same = same && fread(all + rank * size, 1, size, file) == size;
        fclose(file);
        if (!same) return INVALID_USAGE;
    }
    /* Every rank has reached this call, so none still needs the one before. */
    unlink(path_of(path, group, group->calls++ - 1, group->rank));
    return SUCCESS;
}

int ncclAllGather(void *own, void *all, size_t values, int type, Communicator *group, void *stream) {
    return exchange(group, "gather", own, values, type, all);
}

#define SUM(Type)                                                                                   \
    for (size_t place = 0; place < values; place++) {                                               \
        Type sum = 0;                                                                               \
        for (int rank = 0; rank < group->ranks; rank++) sum += ((Type *)all)[rank * values + place]; \
        ((Type *)total)[place] = sum;                                                               \
    }

/* Half precision is exchanged but not summed: only gradients have it, and those are meaningless here. */
int ncclAllReduce(void *own, void *total, size_t values, int type, int op, Communicator *group, void *stream) {
    char *all = malloc(group->ranks * values * WIDTHS[type] + 1);
    int error = exchange(group, "sum", own, values, type, all);
    if (!error && type == INT64) SUM(int64_t);
    if (!error && type == FLOAT32) SUM(float);
    if (!error && type == FLOAT64) SUM(double);
    free(all);
    return error;
}
